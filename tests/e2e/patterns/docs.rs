//! The tutorial and the reference of the schema language.

use leadkey_schema::Schema;
use leadkey_tests::{Backend, Dev, Setup, Sidecar, aws_environment, run};
use serde_json::{Value, json};

use crate::docs::{fenced, page, shell};

const HEADER: &str = r#"syntax = "proto3"; import "leadkey/v1/options.proto"; import "google/rpc/status.proto";
    import "google/type/date.proto"; import "google/protobuf/timestamp.proto";
    import "google/protobuf/duration.proto";"#;

fn is_part_of(part: &Value, whole: &Value) -> bool {
    match (part, whole) {
        (Value::Object(fields), _) => fields.iter().all(|(name, value)| is_part_of(value, &whole[name])),
        (Value::Array(parts), Value::Array(wholes)) => {
            parts.len() == wholes.len() && parts.iter().zip(wholes).all(|(part, whole)| is_part_of(part, whole))
        }
        _ => part == whole,
    }
}

#[tokio::test]
async fn the_tutorial_leads_from_an_empty_file_to_a_working_service() {
    let (page, deployment) = (page("docs/tutorial.md"), Setup::new(Backend::Dynoxide).write());
    let (mut schema, mut dev, mut sidecar) = (String::new(), None::<Dev>, None);
    let mut blocks = fenced(&page).peekable();
    while let Some(block) = blocks.next() {
        match block {
            ("proto", text) => {
                schema += text;
                deployment.write("notes.proto", &schema);
                if let Some(dev) = &mut dev {
                    dev.wait_for("reloaded").await;
                }
            }
            ("toml", text) => {
                deployment
                    .write("leadkey.toml", format!("{text}[listen]\ngrpc = '127.0.0.1:0'\nadmin = '127.0.0.1:0'"));
            }
            ("sh", "leadkey dev notes.proto\n") => {
                dev = Some(Dev::start(&[deployment.path("notes.proto").to_str().unwrap()]).await)
            }
            ("sh", "leadkey serve --config leadkey.toml\n") => sidecar = Some(Sidecar::start(deployment.clone()).await),
            ("sh", script) => {
                let output = run(shell(script)
                    .current_dir(deployment.path(""))
                    .envs(aws_environment(deployment.url().unwrap()))
                    .envs(dev.as_ref().map(|dev| ("LEADKEY_ADDRESS", dev.listening("grpc")))));
                match blocks.next_if(|(language, _)| ["json", "text"].contains(language)) {
                    Some(("json", shown)) => {
                        let [shown, printed] = [shown, &output.ok()].map(|text| serde_json::from_str(text).unwrap());
                        assert!(is_part_of(&shown, &printed), "{script} printed {printed}");
                    }
                    Some((_, reason)) => drop(output.failed(&[reason.trim()])),
                    None => drop(output.ok()),
                }
            }
            other => panic!("nothing runs {other:?}"),
        }
    }
    let sidecar = sidecar.unwrap();
    let caller = sidecar.caller(json!({"aud": "notes", "tenant_id": "acme"}));
    caller.call("CreateNote", json!({"note": {"book": "b", "name": "n"}})).await.ok();
}

#[test]
fn the_examples_of_the_reference_compile() {
    for name in ["schema", "keys", "values", "expressions", "reads", "writes", "requests", "search", "watch"] {
        let page = page(format!("docs/{name}.md"));
        let examples = Vec::from_iter(fenced(&page).filter(|(language, _)| *language != "sh"));
        let [("proto", example)] = examples[..] else { panic!("{name} has one example") };
        Schema::from_sources(&[(&format!("{name}.proto"), &format!("{HEADER}{example}"))]).unwrap();
    }
}

#[test]
fn every_option_has_a_row_in_the_reference() {
    let (page, pool) = (page("docs/schema.md"), Schema::from_sources(&[("empty.proto", HEADER)]).unwrap().pool);
    let file = pool.get_file_by_name("leadkey/v1/options.proto").unwrap();
    let fields =
        file.messages().map(|it| (it.name().to_owned(), Vec::from_iter(it.fields().map(|it| it.name().to_owned()))));
    let values = file
        .enums()
        .map(|it| (it.name().to_owned(), Vec::from_iter(it.values().skip(1).map(|it| it.name().to_owned()))));
    for (heading, names) in fields.chain(values) {
        let section = page.split("\n## ").find(|section| section.starts_with(&format!("{heading}\n"))).unwrap();
        let first_cells =
            String::from_iter(section.lines().filter_map(|line| line.strip_prefix('|')?.split('|').next()));
        names.iter().for_each(|name| assert!(first_cells.contains(&format!("`{name}`")), "{heading}.{name}"));
    }
    file.extensions()
        .for_each(|option| assert!(page.contains(&format!("option `{}`", option.name())), "{}", option.name()));
}
