apiVersion: v2
name: notes-job
description: A chart with a workload of its own, to which it adds Leadkey
version: 0.1.0
dependencies:
  - { name: leadkey, version: 0.1.0, repository: "file://../../chart" }
