//! What libraries and programmers call things. The rules that use these names are the same for every library.

use leadkey_store::Item;

use super::names::words;

/// A library that signs its items with attributes of fixed names.
pub struct Library {
    /// The first holds an item's kind. Any other is as constant for that kind, as a model's version is.
    pub markers: &'static [&'static str],
    /// The attributes that it fills with the times of an item's first and last write.
    pub times: Option<[&'static str; 2]>,
    /// It lower-cases each key, writes each value there as `name_value`, and also stores that value as an attribute.
    pub composes_keys: bool,
}

pub const LIBRARIES: [Library; 4] = [
    // ElectroDB
    Library { markers: &["__edb_e__", "__edb_v__"], times: None, composes_keys: true },
    // DynamoDB-Toolbox, in every version
    Library { markers: &["_et"], times: Some(["_ct", "_md"]), composes_keys: false },
    // OneTable
    Library { markers: &["_type"], times: None, composes_keys: false },
    // Amplify
    Library { markers: &["__typename"], times: None, composes_keys: false },
];

/// The library that wrote an item, where it shows.
pub fn library_of(item: &Item) -> Option<&'static Library> {
    LIBRARIES.iter().find(|library| library.markers.first().is_some_and(|marker| item.get(marker).is_some()))
}

/// Names, in lower case and without punctuation.
pub struct Vocabulary(&'static str);

impl Vocabulary {
    fn contains(&self, word: &str) -> bool {
        self.0.split_whitespace().any(|known| known == word)
    }

    pub fn has(&self, name: &str) -> bool {
        self.contains(&words(name).concat())
    }

    pub fn has_first_word_of(&self, name: &str) -> bool {
        words(name).first().is_some_and(|word| self.contains(word))
    }

    pub fn has_last_word_of(&self, name: &str) -> bool {
        words(name).last().is_some_and(|word| self.contains(word))
    }

    pub fn has_a_word_of(&self, name: &str) -> bool {
        words(name).iter().any(|word| self.contains(word))
    }
}

/// Attributes that hold an item's kind.
pub const MARKERS: Vocabulary =
    Vocabulary("entitytype entity typename et itemtype recordtype objecttype doctype cls discriminator");
/// These hold ordinary data as often.
pub const DOUBTFUL_MARKERS: Vocabulary = Vocabulary("type kind model class");
/// Sort keys that only say "the partition's own item".
pub const OWN_ITEM: Vocabulary = Vocabulary("metadata meta profile info details root");
/// Words that do not say what a key holds.
pub const GENERIC_KEYS: Vocabulary = Vocabulary("pk sk hk rk hash range partitionkey sortkey hashkey rangekey");

pub const TENANTS: Vocabulary =
    Vocabulary("tenant org organization organisation account company workspace customer client shard");
pub const SHARDS: Vocabulary = Vocabulary("shard shards");
pub const IDS: Vocabulary = Vocabulary("id uuid guid ulid");
pub const UNIQUENESS: Vocabulary = Vocabulary("unique uniq constraint");

pub const VERSIONS: Vocabulary = Vocabulary(
    "version v ver rev revision versionnumber lockversion rowversion recordversion itemversion entityversion",
);
pub const ETAGS: Vocabulary = Vocabulary("etag");
pub const CREATE_TIMES: Vocabulary = Vocabulary(
    "created createdat createdon createddate createdtime createdtimestamp createdate createtime creationdate \
     creationtime datecreated insertedat",
);
pub const UPDATE_TIMES: Vocabulary = Vocabulary(
    "updated updatedat updatedon updateddate updatedtime updatedtimestamp updatedate updatetime dateupdated \
     lastupdated lastupdatedat lastupdateddate lastupdatedtime modified modifiedat modifiedon modifieddate \
     modifiedtime datemodified lastmodified lastmodifiedat lastmodifieddate lastmodifiedtime lastchangedat",
);
pub const DELETE_TIMES: Vocabulary = Vocabulary("deleted deletedat deletedon deleteddate deletetime datedeleted");
pub const EXPIRIES: Vocabulary = Vocabulary("ttl expire expires expired expiry expiration");
/// The last word in the name of a time.
pub const TIMES: Vocabulary = Vocabulary("at on time timestamp ts date since until epoch");

/// The first word in the name of a boolean, and the last.
pub const FLAG_PREFIXES: Vocabulary = Vocabulary("is has can should was");
pub const FLAGS: Vocabulary = Vocabulary(
    "flag active enabled disabled deleted archived verified confirmed approved published locked hidden visible \
     public private done paid admin",
);
