//! From the names of tables in the schema to their deployed names, and back.

use std::collections::BTreeMap;
use std::sync::Arc;

use compact_str::format_compact;
use leadkey_error::{Error, Reason, Result};
use leadkey_schema::{CONTROL_TABLE, Redaction, Schema, Tenancy};
use leadkey_store::{Item, Text};

const TENANT: &str = "{tenant}";

/// By default each table is deployed under its own name.
#[derive(Debug, Clone, Default)]
pub struct TableNames(Vec<Name>);

#[derive(Debug, Clone)]
struct Name {
    logical: Text,
    /// The whole deployed name, or what comes before the tenant.
    start: Text,
    /// What comes after the tenant, where each tenant has a table.
    end: Option<Text>,
}

impl TableNames {
    /// `configured` is the `[tables]` section. A table's unique markers follow its deployed name unless mapped too.
    pub fn new(schema: &Schema, configured: &BTreeMap<String, String>) -> std::result::Result<Self, String> {
        let logical = schema.table_definitions().into_iter().map(|table| table.name);
        let logical = Vec::from_iter(logical.chain([CONTROL_TABLE.into()]));
        let is_known =
            |name: &String| name == leadkey_schema::RECEIPTS_TABLE || logical.iter().any(|known| known == name);
        if let Some(unknown) = configured.keys().find(|name| !is_known(name)) {
            return Err(format!(
                "[tables] maps `{unknown}`, which the schema does not have; its tables are: {}",
                logical.join(", ")
            ));
        }
        let deployed = |name: &str| configured.get(name).cloned();
        let mut names: Vec<Name> = Vec::new();
        for logical in logical {
            let owner = schema.tables.iter().find(|table| table.uniques.as_ref() == Some(&logical));
            let following =
                owner.and_then(|table| deployed(&table.definition.name)).map(|name| format!("{name}_uniques"));
            let pattern = deployed(&logical).or(following).unwrap_or_else(|| logical.to_string());
            let (start, end) =
                pattern.split_once(TENANT).map_or((&*pattern, None), |(start, end)| (start, Some(end.into())));
            let name = Name { logical, start: start.into(), end };
            if !is_table_name(&name.for_tenant("abc")) {
                return Err(format!(
                    "`{pattern}` cannot name the table `{}`: under [tables], give it 3 to 255 letters, digits, `_`, `-` and `.`, with at most one {TENANT}",
                    name.logical
                ));
            }
            if let Some(other) = names.iter().find(|other| (&other.start, &other.end) == (&name.start, &name.end)) {
                return Err(format!("[tables] maps both `{}` and `{}` to `{pattern}`", other.logical, name.logical));
            }
            names.push(name);
        }
        // Fixed names first, then the patterns with most literal text, which is how `logical` picks.
        names.sort_by_key(|name| name.end.as_ref().map(|end| std::cmp::Reverse(name.start.len() + end.len())));
        let names = Self(names);
        if names.is_per_tenant(CONTROL_TABLE) {
            return Err(format!(
                "all tenants share `{CONTROL_TABLE}`, so its name under [tables] cannot hold {TENANT}"
            ));
        }
        for entity in schema.entities.iter().filter(|it| it.tenancy == Tenancy::Shared && !it.unique.is_empty()) {
            let table = &schema.tables[entity.table];
            let (name, markers) = (&table.definition.name, table.uniques.as_deref().unwrap_or_default());
            if names.is_per_tenant(name) != names.is_per_tenant(markers) {
                return Err(format!(
                    "[tables] must give {TENANT} to both `{name}` and `{markers}` or to neither, since the shared `{}` has unique fields",
                    entity.name
                ));
            }
        }
        Ok(names)
    }

    /// Takes a deployed table's name and a key, and gives the key as reports and logs may show it.
    pub fn key_mask(&self, schema: &Arc<Schema>) -> impl Fn(&str, &Item) -> Item + Send + Sync + use<> {
        let (names, redaction) = (self.clone(), Redaction::new(schema.clone()));
        move |deployed, key| redaction.key(names.logical(deployed), key)
    }

    /// Whose table a deployed one is, where each tenant has its own.
    pub fn tenant_of<'a>(&self, deployed: &'a str) -> Option<&'a str> {
        let name = self.0.iter().find(|name| name.fits(deployed))?;
        deployed.strip_prefix(name.start.as_str())?.strip_suffix(name.end.as_deref()?)
    }

    pub fn is_per_tenant(&self, logical: &str) -> bool {
        self.0.iter().any(|name| name.logical == logical && name.end.is_some())
    }

    pub fn deployed(&self, logical: &str, tenant: Option<&str>) -> Result<Text> {
        let Some(name) = self.0.iter().find(|name| name.logical == logical) else { return Ok(logical.into()) };
        if name.end.is_none() {
            return Ok(name.start.clone());
        }
        let refusal = |problem: &str| {
            Error::new(Reason::NotAllowed, format!("each tenant has its own `{logical}` table, and {problem}"))
        };
        let deployed = name.for_tenant(tenant.ok_or_else(|| refusal("the call names no tenant"))?);
        // A tenant must not be able to spell another's table, or a table of another kind.
        let readings =
            self.0.iter().filter(|other| other.fits(&deployed) && other.literal_bytes() >= name.literal_bytes());
        if !is_table_name(&deployed) || readings.count() > 1 {
            return Err(refusal("this tenant's id does not give a table name of its own"));
        }
        Ok(deployed)
    }

    /// The deployed name, with `*` for the tenant.
    pub fn pattern(&self, logical: &str) -> Text {
        self.0.iter().find(|name| name.logical == logical).map_or(logical.into(), |name| name.for_tenant("*"))
    }

    pub fn logical<'a>(&'a self, deployed: &'a str) -> &'a str {
        self.0.iter().find(|name| name.fits(deployed)).map_or(deployed, |name| &name.logical)
    }
}

impl Name {
    fn for_tenant(&self, tenant: &str) -> Text {
        self.end.as_ref().map_or_else(|| self.start.clone(), |end| format_compact!("{}{tenant}{end}", self.start))
    }

    fn literal_bytes(&self) -> usize {
        self.start.len() + self.end.as_ref().map_or(0, Text::len)
    }

    fn fits(&self, deployed: &str) -> bool {
        let Some(end) = &self.end else { return self.start == deployed };
        deployed.len() > self.literal_bytes()
            && deployed.starts_with(self.start.as_str())
            && deployed.ends_with(end.as_str())
    }
}

fn is_table_name(name: &str) -> bool {
    name.len() >= 3 && leadkey_schema::is_resource_name(name)
}

impl leadkey_planner::Tables for TableNames {
    fn deployed(&self, table: &str, tenant: Option<&str>) -> Result<Text> {
        Self::deployed(self, table, tenant)
    }
}
