//! One version of a small schema, as a set of features, and its `.proto` text.

use std::collections::BTreeSet;

use self::Feature::*;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum Feature {
    /// An index key, and its query.
    ColourIndex,
    UniqueEmail,
    /// An entity whose keys start with an item's.
    Notes,
    DeleteTime,
    ExpireTime,
    Etag,
    /// A third value of the enum.
    Archived,
    /// `stock` is an `int64`, and not an `int32`.
    WideStock,
    /// Events, and the index of colours, have five random shards and not two.
    MoreShards,

    // These move stored items, and so come with `formerly`.
    TitleRenamed,
    PriceRetyped,
    StateRetyped,
    DueRetyped,
    TagList,
    TableShards,
    TablePrefix,
    TableSortPrefix,
    TableTenant,
    IndexShards,
    IndexPrefix,

    // These are refused until they are accepted.
    #[value(skip)]
    OtherKey,
    #[value(skip)]
    OtherAttribute,
    #[value(skip)]
    OpenSecret,
    #[value(skip)]
    OwnersOnNewIndex,
}

pub const ADDITIONS: [Feature; 9] =
    [ColourIndex, UniqueEmail, Notes, DeleteTime, ExpireTime, Etag, Archived, WideStock, MoreShards];
pub const FIELD_MOVES: [Feature; 5] = [TitleRenamed, PriceRetyped, StateRetyped, DueRetyped, TagList];
pub const TABLE_MOVES: [Feature; 4] = [TableShards, TablePrefix, TableSortPrefix, TableTenant];
pub const INDEX_MOVES: [Feature; 2] = [IndexShards, IndexPrefix];

#[derive(Debug, Clone, PartialEq)]
pub struct Version {
    pub features: BTreeSet<Feature>,
    /// The features whose absence is declared as the former form.
    pub formerly: BTreeSet<Feature>,
    /// The hashed shards of a key, without and with `TableShards` or `IndexShards`. One means none.
    pub shards: [u32; 2],
    /// An item has a `TENANT` field, as it must if some version's key lacks the tenant.
    pub has_tenant_field: bool,
    /// Each retyped field goes from the default form to another, and not the other way.
    pub leaves_defaults: bool,
}

const FIXED: &str = r#"
message Event {
  option (leadkey.v1.entity) = {
    key: { partition: "EVENTS#{$tenant}#{$shard}" sort: "E#{name}" shards: { count: RANDOM_SHARDS } }
  };
  string name = 1;
  int32 shard = 2 [(leadkey.v1.field).role = SHARD];
}
message Events { repeated Event all = 1; }
message Key { string shelf = 1; string id = 2; }
message Keys { string shelf = 1; repeated string ids = 2; }
message UpdateRequest { Item item = 1; google.protobuf.FieldMask update_mask = 2; }
message AddRequest { string shelf = 1; string id = 2; int32 amount = 3; }
message AddToAllRequest { string shelf = 1; repeated string ids = 2; int32 amount = 3; }
message ListRequest { string shelf = 1; optional int64 least = 2; int32 page_size = 3; string page_token = 4; }
message OwnerRequest { string owner = 1; int32 page_size = 3; string page_token = 4; }
message ColourRequest { string colour = 1; int32 page_size = 3; string page_token = 4; }
message Items { repeated Item items = 1; }
message Page { repeated Item items = 1; string next_page_token = 2; }
"#;

impl Version {
    pub fn has(&self, feature: Feature) -> bool {
        self.features.contains(&feature)
    }

    pub fn with(&self, feature: Feature) -> Self {
        let mut version = self.clone();
        version.features.insert(feature);
        version
    }

    pub fn without(&self, feature: Feature) -> Self {
        let mut version = self.clone();
        version.features.remove(&feature);
        version
    }

    /// The version that `formerly` describes, if it differs in any of these features.
    fn former(&self, moves: &[Feature]) -> Option<Self> {
        let has_moved = moves.iter().any(|feature| self.formerly.contains(feature));
        has_moved.then(|| Self { features: &self.features - &self.formerly, ..self.clone() })
    }

    fn pick<T>(&self, feature: Feature, without: T, with: T) -> T {
        if self.has(feature) { with } else { without }
    }

    /// The key of an item, or with a `suffix` that of its child, which names the item in the field `id`.
    fn table_key(&self, id: &str, suffix: &str) -> String {
        let prefix = format!("{}{}", self.pick(OtherKey, "", "X"), self.pick(TablePrefix, "S", "SHELF"));
        let partition = format!("{}{prefix}#{{shelf}}", self.pick(TableTenant, "", "T#{$tenant}#"));
        let sort = format!("{}#{{{id}}}{suffix}", self.pick(TableSortPrefix, "ITEM", "I"));
        key(&partition, &sort, self.pick(TableShards, self.shards[0], self.shards[1]), id)
    }

    fn owner_key(&self) -> String {
        let partition = format!("{}#{{$tenant}}#{{owner}}", self.pick(IndexPrefix, "O", "OWNER"));
        key(&partition, "{id}", self.pick(IndexShards, self.shards[0], self.shards[1]), "id")
    }

    pub fn former_owner_key(&self) -> Option<String> {
        self.former(&INDEX_MOVES).map(|former| former.owner_key())
    }

    fn with_former(&self, moves: &[Feature], print: impl Fn(&Self) -> String) -> String {
        match self.former(moves) {
            Some(former) => format!("{}\n      formerly: {{ {} }}", print(self), print(&former)),
            None => print(self),
        }
    }

    /// The options of a field that `feature` changes between the default form and `other`.
    fn retyped(&self, feature: Feature, other: &str) -> String {
        let is_other = self.has(feature) == self.leaves_defaults;
        match (is_other, self.formerly.contains(&feature)) {
            (true, true) => format!("{other} formerly: {{ }}"),
            (true, false) => other.into(),
            (false, true) => format!("formerly: {{ {other} }}"),
            (false, false) => String::new(),
        }
    }

    fn item(&self) -> String {
        let mut options = vec![
            format!("key: {{ {} }}", self.with_former(&TABLE_MOVES, |version| version.table_key("id", ""))),
            format!("index: {{ name: \"ByOwner\" {} }}", self.with_former(&INDEX_MOVES, Self::owner_key)),
        ];
        if self.has(ColourIndex) {
            let key = r#"partition: "C#{$tenant}#{colour}#{$shard}" sort: "{id}" shards: { count: RANDOM_SHARDS }"#;
            options.push(format!("index: {{ name: \"ByColour\" {key} }}"));
        }
        if self.has(OwnersOnNewIndex) {
            options.push(r#"index: { name: "Spare" partition: "{$tenant}#{owner}" sort: "{id}" }"#.into());
        }
        if self.has(UniqueEmail) {
            options.push("unique: \"email\"".into());
        }
        let when = |feature, text| if self.formerly.contains(&feature) { text } else { "" };
        let title = self.pick(TitleRenamed, "", "attribute: \"name\" ").to_owned()
            + when(TitleRenamed, "formerly: { attribute: \"title\" }");
        let time = "google.protobuf.Timestamp";
        let fields = [
            (true, "string", "shelf", String::new()),
            (true, "string", "id", "key_only: true".into()),
            (true, "string", "title", title),
            (true, "string", "owner", String::new()),
            (true, "string", "colour", String::new()),
            (true, "string", "email", String::new()),
            (true, "State", "state", self.retyped(StateRetyped, "encoding: NUMBER")),
            (true, self.pick(WideStock, "int32", "int64"), "stock", String::new()),
            (true, "int64", "price", self.retyped(PriceRetyped, "encoding: STRING")),
            (true, time, "due", self.retyped(DueRetyped, "time_format: \"%d.%m.%Y %H:%M:%S%.6f\"")),
            (
                true,
                self.pick(TagList, "string", "repeated string"),
                "tags",
                when(TagList, "formerly: { single: true }").into(),
            ),
            (true, "string", "secret", self.pick(OpenSecret, "read_scopes: \"staff\"", "").into()),
            (true, "string", "remark", self.pick(OtherAttribute, "", "attribute: \"comment\"").into()),
            (true, time, "created", "role: CREATE_TIME".into()),
            (true, time, "updated", "role: UPDATE_TIME".into()),
            (self.has_tenant_field, "string", "tenant", "role: TENANT".into()),
            (self.has(Etag), "string", "etag", "role: ETAG".into()),
            (self.has(ExpireTime), time, "expiry", "role: EXPIRE_TIME".into()),
            (self.has(DeleteTime), time, "deleted", "role: DELETE_TIME".into()),
        ];
        let mut text =
            format!("message Item {{\n  option (leadkey.v1.entity) = {{\n    {}\n  }};\n", options.join("\n    "));
        for ((is_present, kind, name, options), number) in fields.into_iter().zip(1..) {
            let options = if options.is_empty() { options } else { format!(" [(leadkey.v1.field) = {{ {options} }}]") };
            if is_present {
                text += &format!("  {kind} {name} = {number}{options};\n");
            }
        }
        text + "}\n"
    }

    fn notes(&self) -> String {
        let key = self.with_former(&TABLE_MOVES, |version| version.table_key("item", "#NOTE#{name}"));
        let tenant = if self.has_tenant_field { " string tenant = 4 [(leadkey.v1.field).role = TENANT];" } else { "" };
        format!(
            "message Note {{\n  option (leadkey.v1.entity) = {{ key: {{ {key} }} }};\n  \
             string shelf = 1; string item = 2; string name = 3;{tenant}\n}}\n\
             message Shelf {{ string shelf = 1; }}\nmessage Notes {{ repeated Note all = 1; }}\n"
        )
    }

    fn service(&self) -> String {
        let empty = "google.protobuf.Empty";
        let add = r#"entity: "Item" apply: "ADD price :amount, stock :amount""#;
        let owners = self.pick(OwnersOnNewIndex, "ByOwner", "Spare");
        let mut methods = vec![
            ("Create", "Item", "Item", r#"create: { entity: "Item" }"#.to_owned()),
            ("Put", "Item", "Item", r#"put: { entity: "Item" }"#.into()),
            ("Update", "UpdateRequest", "Item", r#"update: { entity: "Item" }"#.into()),
            ("Upsert", "UpdateRequest", "Item", r#"update: { entity: "Item" upsert: true }"#.into()),
            ("Delete", "Item", empty, r#"delete: { entity: "Item" }"#.into()),
            ("Add", "AddRequest", "Item", format!("update: {{ {add} }}")),
            (
                "AddToAll",
                "AddToAllRequest",
                empty,
                format!(r#"transact: {{ step: {{ update: {{ {add} for_each: "ids" }} }} }}"#),
            ),
            ("Get", "Key", "Item", r#"get: { entity: "Item" }"#.into()),
            ("GetAll", "Keys", "Items", r#"get: { entity: "Item" for_each: "ids" }"#.into()),
            ("List", "ListRequest", "Page", r#"query: { entity: "Item" filter: "price >= :least" }"#.into()),
            ("ListByOwner", "OwnerRequest", "Page", format!(r#"query: {{ entity: "Item" index: "{owners}" }}"#)),
            ("CreateEvent", "Event", empty, r#"create: { entity: "Event" }"#.into()),
            ("ListEvents", empty, "Events", r#"query: { entity: "Event" }"#.into()),
        ];
        if self.has(ColourIndex) {
            methods.push((
                "ListByColour",
                "ColourRequest",
                "Page",
                r#"query: { entity: "Item" index: "ByColour" }"#.into(),
            ));
        }
        if self.has(Notes) {
            methods.push(("CreateNote", "Note", empty, r#"create: { entity: "Note" }"#.into()));
            methods.push(("ListNotes", "Shelf", "Notes", r#"query: { entity: "Note" }"#.into()));
        }
        let lines = methods.iter().map(|(name, request, response, pattern)| {
            format!(
                "  rpc {name}({request}) returns ({response}) {{ option (leadkey.v1.pattern) = {{ {pattern} }}; }}\n"
            )
        });
        format!("service Store {{\n{}}}\n", String::from_iter(lines))
    }

    pub fn text(&self) -> String {
        let mut text = String::from("syntax = \"proto3\";\npackage app;\n");
        for file in
            ["leadkey/v1/options", "google/protobuf/empty", "google/protobuf/field_mask", "google/protobuf/timestamp"]
        {
            text += &format!("import \"{file}.proto\";\n");
        }
        text += "option (leadkey.v1.table) = {\n  name: \"store\" partition_key: \"PK\" sort_key: \"SK\" ttl_attribute: \"ttl\"\n";
        for (name, is_declared) in
            [("ByOwner", true), ("ByColour", self.has(ColourIndex)), ("Spare", self.has(OwnersOnNewIndex))]
        {
            if is_declared {
                text +=
                    &format!("  index: {{ name: \"{name}\" partition_key: \"{name}PK\" sort_key: \"{name}SK\" }}\n");
            }
        }
        let archived = self.pick(Archived, "", " ARCHIVED = 3;");
        text += &format!("}};\nenum State {{ STATE_UNSPECIFIED = 0; OPEN = 1; CLOSED = 2;{archived} }}\n");
        text += &self.item();
        if self.has(Notes) {
            text += &self.notes();
        }
        (text + FIXED + &self.service()).replace("RANDOM_SHARDS", self.pick(MoreShards, "2", "5"))
    }
}

fn key(partition: &str, sort: &str, shards: u32, by: &str) -> String {
    match shards {
        1 => format!(r#"partition: "{partition}" sort: "{sort}""#),
        _ => format!(r#"partition: "{partition}#{{$shard}}" sort: "{sort}" shards: {{ count: {shards} by: "{by}" }}"#),
    }
}
