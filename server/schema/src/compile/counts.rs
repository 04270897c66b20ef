//! How many of each declaration a schema may have. Later checks compare each with the others of its kind.

use prost_reflect::FileDescriptor;

use super::{Compiler, site_of};
use crate::options;
use crate::problem::Issue;
use crate::source::Site;

const MAX_TABLES: usize = 1000;
/// Of every kind. An account's quota of global indexes can be raised above the usual 20.
const MAX_INDEXES: usize = 100;
const MAX_FIELDS: usize = 2000;
const MAX_METHODS: usize = 5000;

impl Compiler {
    pub(super) fn check_counts(&mut self, files: &[FileDescriptor]) {
        let too_many = |owner: &str, most, what| {
            Issue::new(format!("{owner} has more than {most} {what}"), "split it, or leave out what is not needed")
        };
        let (mut tables, mut methods) = (0, 0);
        for file in files {
            let site = Site { file: file.clone(), path: Vec::new() };
            for table in options::read::<options::OnFile>(file.options()).tables {
                tables += 1;
                let mut report = |issue: Issue| self.report(&site, issue.near(&format!("name: \"{}\"", table.name)));
                if tables == MAX_TABLES + 1 {
                    report(too_many("the schema", MAX_TABLES, "tables"));
                }
                if table.index.len() + table.vector_index.len() > MAX_INDEXES {
                    report(too_many(&format!("table `{}`", table.name), MAX_INDEXES, "indexes"));
                }
            }
            for method in file.services().flat_map(|service| Vec::from_iter(service.methods())) {
                methods += 1;
                if methods == MAX_METHODS + 1 {
                    let site = Site { file: file.clone(), path: method.path().to_vec() };
                    self.report(&site, too_many("the schema", MAX_METHODS, "methods"));
                }
            }
        }
        for message in self.schema.pool.clone().all_messages().filter(|message| message.fields().len() > MAX_FIELDS) {
            self.report(&site_of(&message), too_many(&format!("`{}`", message.name()), MAX_FIELDS, "fields"));
        }
    }
}
