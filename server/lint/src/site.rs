//! Where in a schema's text a declaration is.

use std::collections::HashMap;
use std::ops::Range;

use leadkey_schema::{Entity, Key, Method, Problem, Schema};
use prost_reflect::{DynamicMessage, FieldDescriptor, FileDescriptor, MessageDescriptor};

/// A declaration, and words that lead to a place inside it, one after the other.
#[derive(Clone)]
pub struct Site {
    file: String,
    path: Vec<i32>,
    words: Vec<String>,
}

impl Site {
    pub fn new(file: &FileDescriptor, path: &[i32]) -> Self {
        Self { file: file.name().into(), path: path.into(), words: Vec::new() }
    }

    pub fn message(message: &MessageDescriptor) -> Self {
        Self::new(&message.parent_file(), message.path())
    }

    pub fn field(field: &FieldDescriptor) -> Self {
        Self::new(&field.parent_file(), field.path())
    }

    pub fn method(method: &Method) -> Self {
        Self::new(&method.descriptor.parent_file(), method.descriptor.path())
    }

    pub fn key(schema: &Schema, entity: &Entity, key: &Key) -> Self {
        let site = Self::message(&entity.descriptor);
        match key.index {
            Some(index) => site.near("index").near_text(&schema.table_of(entity).indexes[index].name),
            None => key.partition.iter().fold(site.near("key"), |site, template| site.near_text(&template.source)),
        }
    }

    pub fn table(schema: &Schema, name: &str) -> Self {
        let is_named =
            |table: &DynamicMessage| table.get_field_by_name("name").is_some_and(|it| it.as_str() == Some(name));
        let declares = |file: &FileDescriptor| {
            let options = file.options();
            let mut tables = options.extensions().filter(|(option, _)| option.full_name() == "leadkey.v1.table");
            tables.any(|(_, all)| all.as_list().into_iter().flatten().filter_map(|it| it.as_message()).any(is_named))
        };
        let file = schema.pool.files().find(declares).map(|file| file.name().to_owned()).unwrap_or_default();
        Self { file, path: Vec::new(), words: Vec::new() }.near("v1.table").near_text(name)
    }

    pub fn near(mut self, word: &str) -> Self {
        self.words.push(word.into());
        self
    }

    /// At a string literal with this value.
    pub fn near_text(self, text: &str) -> Self {
        self.near(&format!("\"{text}\""))
    }
}

/// A schema's files, indexed once so that many findings are placed in linear time.
pub struct Files<'a>(HashMap<String, File<'a>>);

pub struct File<'a> {
    path: String,
    text: &'a str,
    /// The text with its comments blanked, and `"` for every string's quotes.
    code: String,
    line_starts: Vec<usize>,
    spans: HashMap<Vec<i32>, Range<usize>>,
    /// Each `//` comment.
    pub comments: Vec<Range<usize>>,
}

impl<'a> Files<'a> {
    pub fn new(schema: &'a Schema) -> Self {
        Self(schema.pool.files().map(|file| (file.name().to_owned(), File::new(schema, &file))).collect())
    }

    pub fn all(&self) -> impl Iterator<Item = &File<'a>> {
        self.0.values()
    }

    pub fn problem(&self, site: &Site, message: String, hint: String) -> Problem {
        match self.0.get(&site.file) {
            Some(file) => file.problem(file.offset(site), message, hint),
            None => Problem { file: site.file.clone(), line: 0, column: 0, message, source_line: String::new(), hint },
        }
    }

    /// The line on which the site's message or method starts.
    pub fn first_line(&self, site: &Site) -> Option<usize> {
        if site.path.is_empty() {
            return None;
        }
        let file = self.0.get(&site.file)?;
        Some(file.line(file.spans.get(&site.path)?.start))
    }
}

impl<'a> File<'a> {
    fn new(schema: &'a Schema, file: &FileDescriptor) -> Self {
        let (path, text) = schema.source(file.name());
        let line_starts = Vec::from_iter([0].into_iter().chain(text.match_indices('\n').map(|(at, _)| at + 1)));
        let offset =
            |line: i32, column: i32| Some(text.floor_char_boundary(line_starts.get(line as usize)? + column as usize));
        let locations = file.file_descriptor_proto().source_code_info.iter().flat_map(|info| &info.location);
        let spans = locations.filter_map(|location| match location.span[..] {
            [line, from, to] => Some((location.path.clone(), offset(line, from)?..offset(line, to)?)),
            [line, from, last, to] => Some((location.path.clone(), offset(line, from)?..offset(last, to)?)),
            _ => None,
        });
        let (spans, (code, comments)) = (spans.collect(), without_comments(text));
        Self { path, text, code, line_starts, spans, comments }
    }

    pub fn path(&self) -> &str {
        &self.path
    }

    pub fn text(&self, span: &Range<usize>) -> &str {
        self.text.get(span.clone()).unwrap_or_default()
    }

    fn offset(&self, site: &Site) -> usize {
        let span = self.spans.get(&site.path).cloned().unwrap_or(0..self.code.len());
        site.words
            .iter()
            .fold(span.start, |at, word| at + self.code.get(at..span.end).and_then(|rest| rest.find(word)).unwrap_or(0))
    }

    /// From 1.
    fn line(&self, offset: usize) -> usize {
        self.line_starts.partition_point(|start| *start <= offset)
    }

    /// The line that a comment speaks of: its own where it follows code, else the next that has any.
    pub fn subject_of(&self, comment: &Range<usize>) -> usize {
        let rest = self.code.get(self.line_starts[self.line(comment.start) - 1]..).unwrap_or_default();
        self.line(self.code.len() - rest.trim_start().len())
    }

    pub fn problem(&self, offset: usize, message: String, hint: String) -> Problem {
        let line = self.line(offset);
        let start = self.line_starts[line - 1];
        Problem {
            file: self.path.clone(),
            line: if self.text.is_empty() { 0 } else { line },
            column: self.text(&(start..offset)).chars().count() + 1,
            source_line: self.text(&(start..self.text.len())).lines().next().unwrap_or_default().replace('\t', " "),
            message,
            hint,
        }
    }
}

/// Text of the same length that holds only the code, and where the line comments were.
fn without_comments(text: &str) -> (String, Vec<Range<usize>>) {
    let (mut code, mut comments) = (String::with_capacity(text.len()), Vec::new());
    while let Some(first) = text[code.len()..].chars().next() {
        let rest = &text[code.len()..];
        if rest.starts_with("//") {
            let length = rest.find('\n').unwrap_or(rest.len());
            comments.push(code.len()..code.len() + length);
            code.push_str(&" ".repeat(length));
        } else if let Some(inside) = rest.strip_prefix("/*") {
            code.push_str(&" ".repeat(inside.find("*/").map_or(rest.len(), |end| end + 4)));
        } else if let Some(literal) = string_literal(rest) {
            code.extend(["\"", literal, "\""]);
        } else {
            code.push(first);
        }
    }
    (code, comments)
}

/// What lies between the quotes of the string that the text starts with.
fn string_literal(text: &str) -> Option<&str> {
    let quote = text.chars().next().filter(|first| matches!(first, '"' | '\''))?;
    let mut is_escaped = false;
    let length = text[1..].find(|found| {
        let ends = found == quote && !is_escaped;
        is_escaped = found == '\\' && !is_escaped;
        ends
    })?;
    Some(&text[1..=length])
}
