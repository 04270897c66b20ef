//! Comments that say a design is deliberate: `// leadkey:allow unused-index: the reports job reads it`.

use std::collections::HashMap;

use super::NAMES;
use crate::site::{File, Files};
use crate::{Finding, Level, listed};

const DIRECTIVE: &str = "leadkey:allow";

/// By file, the line spoken of, and the warning's name.
pub struct Allowed<'a>(HashMap<(String, usize, String), Allowance<'a>>);

struct Allowance<'a> {
    file: &'a File<'a>,
    offset: usize,
    is_used: bool,
}

impl<'a> Allowed<'a> {
    pub fn new(files: &'a Files<'a>) -> Self {
        let mut allowed = HashMap::new();
        for (file, comment) in files.all().flat_map(|file| file.comments.iter().map(move |comment| (file, comment))) {
            let Some(rest) = file.text(comment).trim_start_matches('/').trim_start().strip_prefix(DIRECTIVE) else {
                continue;
            };
            for name in rest.split(':').next().unwrap_or_default().split(',') {
                let allowance = Allowance { file, offset: comment.start, is_used: false };
                allowed.insert((file.path().into(), file.subject_of(comment), name.trim().into()), allowance);
            }
        }
        Self(allowed)
    }

    pub fn covers(&mut self, name: &str, file: &str, lines: impl Iterator<Item = usize>) -> bool {
        let mut is_covered = false;
        for line in lines {
            if let Some(allowance) = self.0.get_mut(&(file.into(), line, name.into())) {
                (allowance.is_used, is_covered) = (true, true);
            }
        }
        is_covered
    }

    /// A comment that allows nothing today would hide a warning tomorrow.
    pub fn needless(self) -> impl Iterator<Item = Finding> {
        self.0.into_iter().filter(|(_, allowance)| !allowance.is_used).map(|((_, _, name), allowance)| {
            let (message, hint) = match NAMES.contains(&name.as_str()) {
                true => (
                    format!("there is no `{name}` warning here to allow"),
                    "remove the comment, or put it directly above the line, message or method that has the warning"
                        .into(),
                ),
                false => (
                    format!("`{name}` is not a warning"),
                    format!("write `// {DIRECTIVE} NAME: reason`, with a name from: {}", listed(NAMES)),
                ),
            };
            let problem = allowance.file.problem(allowance.offset, message, hint);
            Finding::new(Level::Warning, "needless-allow", problem)
        })
    }
}
