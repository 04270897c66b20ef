//! Each file in `tests/cases` is a schema with its problems noted, after `//~`, under the lines that have them.
//! `LEADKEY_TEST_REWRITE=1` rewrites the notes; read the diff before you keep it.

use std::fs;
use std::path::{Path, PathBuf};

use leadkey_schema::{Problem, Schema};

const NOTE: &str = "//~";

fn cases() -> Vec<PathBuf> {
    let folder = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cases")).unwrap();
    let paths: Vec<_> = folder.map(|entry| entry.unwrap().path()).collect();
    assert!(!paths.is_empty());
    paths
}

fn without_notes(path: &Path) -> String {
    fs::read_to_string(path).unwrap().split_inclusive('\n').filter(|line| !line.starts_with(NOTE)).collect()
}

fn problems(saved: &str) -> Vec<Problem> {
    let file = tempfile::NamedTempFile::with_suffix(".proto").unwrap();
    fs::write(&file, saved).unwrap();
    let problems = Schema::load(&[file.path().into()], &[]).unwrap_err().0;
    problems.into_iter().map(|problem| Problem { file: String::new(), ..problem }).collect()
}

#[test]
fn every_problem_is_reported_at_once_on_its_line_with_a_hint() {
    for path in cases() {
        let (source, mut noted) = (without_notes(&path), String::new());
        let problems = problems(&source);
        assert!(problems.iter().all(|problem| problem.line > 0 && !problem.hint.is_empty()), "{problems:#?}");
        for (number, line) in (1..).zip(source.split_inclusive('\n')) {
            noted += line;
            for Problem { message, hint, .. } in problems.iter().filter(|problem| problem.line == number) {
                noted += &format!("{NOTE} {message}\n{NOTE}   hint: {hint}\n");
            }
        }
        if std::env::var_os("LEADKEY_TEST_REWRITE").is_some() {
            fs::write(&path, &noted).unwrap();
        }
        let expected = fs::read_to_string(&path).unwrap();
        let difference = noted.lines().zip(expected.lines()).find(|(found, expected)| found != expected);
        assert!(noted == expected, "{}: (found, expected) = {difference:#?}", path.display());
    }
}

#[test]
fn a_byte_order_mark_and_crlf_change_no_problem_or_position() {
    for path in cases() {
        let source = without_notes(&path);
        let saved = format!("\u{feff}{}", source.replace('\n', "\r\n"));
        assert_eq!(problems(&saved), problems(&source), "{}", path.display());
    }
}

#[test]
fn a_problem_prints_its_line_with_a_mark_under_the_cause() {
    let entity = r#"message A { option (leadkey.v1.entity) = { key: { partition: "{$tenant}" sort: "{di}" } };
        string id = 1; }"#;
    let printed = crate::compile(entity).unwrap_err().to_string();
    let lines: Vec<_> = printed.lines().collect();
    assert_eq!(lines[0], "the schema has 1 problem");
    assert!(lines[2].starts_with("test.proto:3:"), "{printed}");
    assert_eq!(lines[4].find('^'), lines[3].find("{di}"), "{printed}");
    assert_eq!(lines[5], "  hint: did you mean `id`?");
}

/// Placing each of these took a pass over the file, in the compiler and again here.
#[test]
fn of_thousands_of_problems_a_hundred_are_printed() {
    for (declaration, cause) in [
        ("message M# { Nope x = 1; }", "'Nope' is not defined"),
        ("message M# { string x = ; }", "expected"),
        ("service S# { rpc M(N) returns (N); }", "has no operation"),
    ] {
        let many = String::from_iter((0..3000).map(|at| declaration.replace('#', &at.to_string())));
        let problems = crate::compile(&format!("message N {{}} {many}")).unwrap_err();
        let printed = problems.to_string();
        assert!(problems.0.len() <= 101 && printed.len() < 50_000, "{cause}");
        assert!(printed.starts_with("the schema has more than 100 problems") && printed.contains(cause), "{printed}");
    }
}
