# What is served, and to whom. Use it with one of the other files here.
image:
  repository: registry.example.com/leadkey

secretName: leadkey-secrets

config:
  auth:
    issuers:
      - issuer: https://login.example.com/
        audience: notes
        tenant_claim: tenant_id

files:
  notes/v1/notes.proto: |
    syntax = "proto3";
    package notes.v1;
    import "leadkey/v1/options.proto";

    option (leadkey.v1.table) = { name: "notes" partition_key: "PK" };

    service Notes {
      rpc CreateNote(Note) returns (Note) {
        option (leadkey.v1.pattern) = { create: { entity: "Note" } };
      }
      rpc GetNote(GetNoteRequest) returns (Note) {
        option (leadkey.v1.pattern) = { get: { entity: "Note" } cache: { max_age: "30s" } };
      }
    }

    message Note {
      option (leadkey.v1.entity) = { key: { partition: "{$tenant}#{id}" } };
      string id = 1;
      string text = 2;
    }
    message GetNoteRequest { string id = 1; }
