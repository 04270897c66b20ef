//! `check`'s warnings and comparisons, `cost` and `import`.

mod changes;
mod conventions;
mod cost;
mod docs;
mod import;
mod metered;
mod saved;
mod warnings;

use std::fs;

use leadkey_tests::{Output, leadkey, run};
use serde_json::Value;
use tempfile::TempDir;

/// A folder of files, to run commands in.
struct Folder(TempDir);

impl Folder {
    fn with(files: &[(&str, &str)]) -> Self {
        let folder = Self(TempDir::new().unwrap());
        files.iter().for_each(|(name, text)| folder.write(name, text));
        folder
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    /// The arguments are split at spaces.
    fn run(&self, arguments: &str) -> Output {
        run(leadkey().current_dir(&self.0).args(arguments.split(' ')))
    }
}

fn parsed(printed: &str) -> Value {
    serde_json::from_str(printed).unwrap_or_else(|error| panic!("{error}: {printed}"))
}

fn text<'a>(object: &'a Value, name: &str) -> &'a str {
    object[name].as_str().unwrap()
}

fn list<'a>(object: &'a Value, name: &str) -> &'a [Value] {
    object[name].as_array().map_or(&[], Vec::as_slice)
}

/// Every `.proto` file under a folder of the repository, and under the folders in it.
fn schemas_in(folder: &str) -> Vec<std::path::PathBuf> {
    let (mut pending, mut found) = (vec![leadkey_tests::repository().join(folder)], Vec::new());
    while let Some(path) = pending.pop() {
        pending.extend(fs::read_dir(&path).into_iter().flatten().map(|entry| entry.unwrap().path()));
        found.extend(Some(path).filter(|path| path.extension().is_some_and(|extension| extension == "proto")));
    }
    assert!(!found.is_empty());
    found
}
