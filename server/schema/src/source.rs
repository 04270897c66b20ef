//! Finds and parses a schema's files.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use miette::Diagnostic;
use prost_reflect::prost_types::FileDescriptorProto;
use prost_reflect::{DescriptorPool, FileDescriptor};
use protox::file::{File, FileResolver, GoogleFileResolver};

use crate::problem::{Issue, MAX_PROBLEMS, Problem, Problems};

const OPTIONS: &str = "leadkey/v1/options.proto";

/// Of all a schema's files together.
const MAX_MB: usize = 4;
/// Of a chain of imports, which is followed by recursion here and in the compiler.
const MAX_IMPORT_DEPTH: usize = 64;
/// A smaller schema cannot have enough errors for the placing of them to take long.
const LARGE_BYTES: usize = 64 << 10;

/// The files that a schema may import without having them, beside `google/protobuf`.
pub const BUNDLED: &[(&str, &str)] = &[
    (OPTIONS, include_str!("../proto/leadkey/v1/options.proto")),
    ("google/rpc/status.proto", include_str!("../proto/google/rpc/status.proto")),
    ("google/type/date.proto", include_str!("../proto/google/type/date.proto")),
];

/// A schema's files, by the names under which they are imported.
#[derive(Debug, Clone, Default)]
pub(crate) struct Sources {
    files: BTreeMap<String, SourceFile>,
    /// The files that were asked for, rather than imported.
    pub listed: Vec<String>,
    bytes_read: usize,
}

#[derive(Debug, Clone)]
struct SourceFile {
    path: Option<PathBuf>,
    text: String,
}

/// A declaration, by its file and descriptor path.
#[derive(Clone)]
pub(crate) struct Site {
    pub file: FileDescriptor,
    pub path: Vec<i32>,
}

impl Sources {
    pub fn given(files: &[(&str, &str)]) -> Self {
        let source =
            |(name, text): &(&str, &str)| (name.to_string(), SourceFile { path: None, text: text.to_string() });
        Self {
            files: files.iter().map(source).collect(),
            listed: files.iter().map(|(name, _)| name.to_string()).collect(),
            bytes_read: 0,
        }
    }

    pub fn read(listed: &[PathBuf], include: &[PathBuf]) -> Result<Self, Problems> {
        let (mut sources, mut problems, mut roots) = (Self::default(), Vec::new(), Vec::new());
        for path in listed {
            match sources.read_with_imports(path, include, 0, &mut problems) {
                Ok((source, package)) => roots.push((path, source, package)),
                Err(problem) => problems.push(*problem),
            }
        }
        // A listed file that another imports has to keep that name, or it would be compiled twice.
        for (path, source, package) in roots {
            let same = |other: &SourceFile| {
                other.path.as_ref().is_some_and(|other| other.canonicalize().ok() == path.canonicalize().ok())
            };
            let imported = sources.files.iter().find(|(_, other)| same(other)).map(|(name, _)| name.clone());
            let mut name = imported.clone().unwrap_or_else(|| conventional_name(path, &package));
            while imported.is_none() && sources.files.contains_key(&name) {
                name = format!("other/{name}");
            }
            sources.files.insert(name.clone(), source);
            sources.listed.push(name);
        }
        if problems.is_empty() { Ok(sources) } else { Err(problems.into()) }
    }

    /// Gives the file and its package, and keeps all that it imports.
    fn read_with_imports(
        &mut self,
        path: &Path,
        include: &[PathBuf],
        depth: usize,
        problems: &mut Vec<Problem>,
    ) -> Result<(SourceFile, String), Box<Problem>> {
        let shown = path.display().to_string();
        if depth > MAX_IMPORT_DEPTH {
            let message = format!("is at the end of a chain of more than {MAX_IMPORT_DEPTH} imports");
            return Err(Problem::at(&shown, "", None, message, "import fewer files through others".into()).into());
        }
        let text = self.read_text(path).map_err(|error| {
            let hint = "give the path of a .proto file that is saved as UTF-8";
            Problem::at(&shown, "", None, format!("cannot be read: {error}"), hint.into())
        })?;
        // An editor shows it as a line's end, but a comment runs on past it and hides what follows.
        if let Some((at, _)) = text.match_indices('\r').find(|(at, _)| text.as_bytes().get(at + 1) != Some(&b'\n')) {
            let (message, hint) = ("a line ends in a lone carriage return", "save the file with LF or CRLF line ends");
            return Err(Problem::at(&shown, &text[..at], Some(at), message.into(), hint.into()).into());
        }
        let parsed = File::from_source("parsed.proto", &text);
        let descriptor = parsed.as_ref().map(File::file_descriptor_proto);
        problems.extend(descriptor.err().into_iter().flat_map(|error| describe(error, &shown, &text)));
        let package = descriptor.map(|file| file.package().to_owned()).unwrap_or_default();

        let absolute = std::path::absolute(path).unwrap_or_else(|_| path.into());
        let folders =
            include.iter().map(PathBuf::as_path).chain(path.ancestors().skip(1)).chain(absolute.ancestors().skip(1));
        for import in descriptor.iter().flat_map(|file| &file.dependency) {
            let is_ours = import == OPTIONS || import.starts_with("google/protobuf/");
            if !is_ours
                && !self.files.contains_key(import)
                && let Some(found) = folders.clone().map(|folder| folder.join(import)).find(|path| path.is_file())
            {
                // Held meanwhile, so that a cycle of imports ends here and is reported by the compiler.
                self.files.insert(import.clone(), SourceFile { path: None, text: String::new() });
                let (source, _) = self.read_with_imports(&found, include, depth + 1, problems)?;
                self.files.insert(import.clone(), source);
            }
        }
        Ok((SourceFile { path: Some(path.into()), text }, package))
    }

    fn read_text(&mut self, path: &Path) -> io::Result<String> {
        let (mut bytes, left) = (Vec::new(), (MAX_MB << 20) - self.bytes_read);
        std::fs::File::open(path)?.take(left as u64 + 1).read_to_end(&mut bytes)?;
        if bytes.len() > left {
            return Err(io::Error::other(format!("it takes the schema's files past {MAX_MB} MB")));
        }
        self.bytes_read += bytes.len();
        Ok(io::read_to_string(&bytes[..])?.trim_start_matches('\u{feff}').to_owned())
    }

    pub fn texts(&self) -> impl Iterator<Item = (&str, &str)> {
        self.files.iter().map(|(name, source)| (name.as_str(), source.text.as_str()))
    }

    pub fn paths(&self) -> Vec<PathBuf> {
        self.files.values().filter_map(|source| source.path.clone()).collect()
    }

    pub fn link(&self) -> Result<DescriptorPool, Problems> {
        // The compiler searches a file's positions for each error that it finds, so errors are counted without them.
        if self.files.values().map(|source| source.text.len()).sum::<usize>() > LARGE_BYTES
            && let Err(problems) = self.link_files(false)
            && problems.len() > MAX_PROBLEMS
        {
            // Without positions, equal messages are not repeats.
            return Err(Problems(self.name_missing_imports(problems)));
        }
        self.link_files(true).map_err(|problems| self.name_missing_imports(problems).into())
    }

    fn link_files(&self, with_positions: bool) -> Result<DescriptorPool, Vec<Problem>> {
        let mut compiler = protox::Compiler::with_file_resolver(Resolver { files: self.files.clone(), with_positions });
        let errors = self.listed.iter().filter_map(|name| compiler.open_file(name).err().map(|error| (name, error)));
        let problems: Vec<Problem> = errors
            .flat_map(|(name, error)| {
                let (shown, text) = self.find(error.file().unwrap_or(name));
                describe(&error, &shown, text)
            })
            .collect();
        if problems.is_empty() { Ok(compiler.descriptor_pool()) } else { Err(problems) }
    }

    /// In a file that does not import the annotations, each of them is an unknown name. The first stands for all.
    fn name_missing_imports(&self, mut problems: Vec<Problem>) -> Vec<Problem> {
        let lacking = self.files.keys().map(|name| self.find(name)).filter(|(_, text)| !imports_options(text));
        let mut is_named = BTreeMap::from_iter(lacking.map(|(shown, _)| (shown, false)));
        problems.sort();
        problems.retain_mut(|problem| match is_named.get_mut(&problem.file) {
            Some(is_named) if problem.message.contains("leadkey.v1.") => {
                problem.message = "the file uses Leadkey's annotations, and does not import them".into();
                problem.hint = format!("add `import \"{OPTIONS}\";`");
                !std::mem::replace(is_named, true)
            }
            _ => true,
        });
        problems
    }

    pub fn find(&self, name: &str) -> (String, &str) {
        let source = self.files.get(name);
        let shown =
            source.and_then(|source| source.path.as_ref()).map_or(name.into(), |path| path.display().to_string());
        (shown, source.map_or("", |source| &source.text))
    }

    /// Gives an issue its position: at its `near` text if the declaration has that, else at the declaration.
    pub fn locate(&self, site: &Site, issue: Issue) -> Problem {
        let (shown, text) = self.find(site.file.name());
        let mut locations = site.file.file_descriptor_proto().source_code_info.iter().flat_map(|info| &info.location);
        let offset = |line: i32, column: i32| {
            let lines: usize = text.split_inclusive('\n').take(line as usize).map(str::len).sum();
            text.floor_char_boundary(lines + column as usize)
        };
        let span = locations.find(|location| location.path == site.path).and_then(|location| match location.span[..] {
            [line, from, to] => Some(offset(line, from)..offset(line, to)),
            [line, from, last_line, to] => Some(offset(line, from)..offset(last_line, to)),
            _ => None,
        });
        let position = span.filter(|_| !text.is_empty()).map(|mut span| {
            span.start += issue.step.and_then(|step| step_offsets(text.get(span.clone())?).nth(step)).unwrap_or(0);
            let near = issue.near.as_ref().and_then(|near| text.get(span.clone())?.find(near));
            span.start + near.unwrap_or(0)
        });
        Problem::at(&shown, text, position, issue.message, issue.hint)
    }
}

fn imports_options(text: &str) -> bool {
    File::from_source("parsed.proto", text)
        .is_ok_and(|file| file.file_descriptor_proto().dependency.iter().any(|it| it == OPTIONS))
}

/// Where each `step: {` of a method begins. Descriptors keep no positions inside an option.
fn step_offsets(method: &str) -> impl Iterator<Item = usize> {
    let opens = |at: &usize| method[at + "step".len()..].trim_start_matches([':', ' ']).starts_with('{');
    method.match_indices("step").map(|(at, _)| at).filter(opens)
}

/// The package's folders and the file's name, where the file lies in those folders.
fn conventional_name(path: &Path, package: &str) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let in_package = format!("{}/{name}", package.replace('.', "/"));
    let absolute = std::path::absolute(path).unwrap_or_default();
    if !package.is_empty() && absolute.ends_with(&in_package) { in_package } else { name.into() }
}

/// A compiler error and those that came with it.
fn describe(error: &dyn Diagnostic, file: &str, text: &str) -> Vec<Problem> {
    let all = std::iter::once(error).chain(error.related().into_iter().flatten());
    all.take(MAX_PROBLEMS + 1)
        .map(|error| {
            let cause = error.diagnostic_source();
            let message = cause.map_or_else(|| error.to_string(), |cause| format!("{error}: {cause}"));
            let span =
                error.labels().into_iter().flatten().last().map(|label| label.offset()..label.offset() + label.len());
            // An error inside an option's value is placed from the start of that value.
            let inner = cause.and_then(|cause| cause.labels()?.next());
            let offset = span.map(|span| position_in_option(text, span, inner, &message));
            let usual = if message.starts_with("import") {
                "imports resolve from the include folders, then from the file's folder and those above it"
            } else {
                "the file must be valid proto3, and its annotations those of leadkey/v1/options.proto, which it imports"
            };
            let hint = error.help().or_else(|| cause?.help()).map_or_else(|| usual.to_owned(), |help| help.to_string());
            Problem::at(file, text, offset, message, hint)
        })
        .collect()
}

/// The compiler rewrites an option's value before parsing it, so the name that its error quotes is the best guide.
fn position_in_option(
    text: &str,
    span: std::ops::Range<usize>,
    inner: Option<miette::LabeledSpan>,
    message: &str,
) -> usize {
    let quoted = inner.and(message.rsplit_once(": ")).and_then(|(_, cause)| cause.split('\'').nth(1));
    span.start + quoted.and_then(|quoted| text.get(span.clone())?.find(quoted)).unwrap_or(0)
}

struct Resolver {
    files: BTreeMap<String, SourceFile>,
    with_positions: bool,
}

impl FileResolver for Resolver {
    fn open_file(&self, name: &str) -> Result<File, protox::Error> {
        let own = self.files.get(name).map(|source| source.text.as_str()).filter(|_| name != OPTIONS);
        let Some(text) = own.or_else(|| BUNDLED.iter().find(|(bundled, _)| *bundled == name).map(|(_, text)| *text))
        else {
            return GoogleFileResolver::new().open_file(name);
        };
        let file = File::from_source(name, text)?;
        if self.with_positions {
            return Ok(file);
        }
        let descriptor = FileDescriptorProto { source_code_info: None, ..file.into() };
        Ok(File::from_file_descriptor_proto(descriptor))
    }
}
