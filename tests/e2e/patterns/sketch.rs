//! Schemas of a few lines, for tests in which each case needs its own.

use leadkey_tests::{Backend, Caller, Output, Setup, Sidecar};

const HEADER: &str = r#"syntax = "proto3";
    import "leadkey/v1/options.proto";
    import "google/protobuf/empty.proto";
    import "google/protobuf/field_mask.proto";
    import "google/protobuf/struct.proto";
    import "google/protobuf/timestamp.proto";
    import "google/rpc/status.proto";
    option (leadkey.v1.table) = {
      name: "app" partition_key: "PK" sort_key: "SK"
      index: { name: "GSI1" partition_key: "GSI1PK" sort_key: "GSI1SK" }
    };
"#;

pub const EMPTY: &str = "google.protobuf.Empty";

/// A schema over the table `app`.
#[derive(Clone)]
pub struct Sketch(String);

impl Sketch {
    pub fn of(messages: &str) -> Self {
        Self(format!("{HEADER}{messages}\n"))
    }

    pub fn with(self, messages: &str) -> Self {
        Self(format!("{}{messages}\n", self.0))
    }

    pub fn with_ttl_attribute(self, name: &str) -> Self {
        Self(self.0.replacen(r#"name: "app""#, &format!(r#"name: "app" ttl_attribute: "{name}""#), 1))
    }

    /// Adds a method. A request or response that ends in `;` is the fields of a message of its own.
    pub fn rpc(mut self, name: &str, request: &str, response: &str, pattern: &str) -> Self {
        let [request, response] = [(request, "Request"), (response, "Response")].map(|(message, suffix)| {
            if !message.ends_with(';') {
                return message.to_owned();
            }
            self.0 += &format!("message {name}{suffix} {{ {message} }}\n");
            format!("{name}{suffix}")
        });
        let option = format!("option (leadkey.v1.pattern) = {{ {pattern} }};");
        self.0 +=
            &format!("service {name}Service {{\n  rpc {name}({request}) returns ({response}) {{\n{option}\n}} }}\n");
        self
    }

    pub fn setup(&self, backend: Backend) -> Setup {
        Setup::new(backend).schema(&self.0)
    }

    pub async fn serve(&self, backend: Backend) -> (Sidecar, Caller) {
        super::start(self.setup(backend)).await
    }

    fn check(&self) -> Output {
        self.setup(Backend::Engine).write().run(&["check"])
    }

    #[track_caller]
    pub fn assert_loads(&self) {
        self.check().ok();
    }

    /// What `check` says of a schema that must not load, on one line. It must name each of `names`.
    #[track_caller]
    pub fn refusal(&self, names: &[&str]) -> String {
        let printed = self.check().failed(&[]);
        // The source that it quotes would have the names whatever it said.
        let is_quoted = |line: &&str| {
            let words = Vec::from_iter(line.split_whitespace());
            matches!(words[..], [number, "│" | "|", ..] if number.parse::<u32>().is_ok())
        };
        let words = printed.lines().filter(|line| !is_quoted(line)).flat_map(str::split_whitespace);
        let said = Vec::from_iter(words.filter(|word| !["│", "|"].contains(word))).join(" ");
        names.iter().for_each(|name| assert!(said.contains(name), "expected {name:?} in: {printed}"));
        said
    }

    /// The lines of the form `option: "value"` that the refusal offers. There must be one.
    #[track_caller]
    pub fn suggested(&self, option: &str) -> Vec<String> {
        let (said, start) = (self.refusal(&[]), format!("{option}: \""));
        let values = said.split(&start).skip(1).filter_map(|rest| rest.split('"').next());
        let lines = Vec::from_iter(values.map(|value| format!("{start}{value}\"")));
        assert!(!lines.is_empty(), "no `{option}` is suggested in: {said}");
        lines
    }
}

/// The caller without an idempotency key and with a new one. A write must mean the same to both.
pub fn plain_and_keyed(caller: &Caller) -> [Caller; 2] {
    [caller.clone(), caller.with_idempotency_key(&fastrand::u64(..).to_string())]
}
