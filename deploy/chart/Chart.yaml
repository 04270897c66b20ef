apiVersion: v2
name: leadkey
description: A gRPC data-access sidecar and policy gateway for DynamoDB
type: application
version: 0.1.0
appVersion: 0.1.0
# Native sidecars, and a preStop hook that sleeps without a shell.
kubeVersion: ">=1.30.0-0"
