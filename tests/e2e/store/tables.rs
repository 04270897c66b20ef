//! Creating tables, and bringing them up to a schema.

use leadkey_ops::{Wanted, apply};

use super::*;

fn expiring() -> TableDefinition {
    TableDefinition { ttl_attribute: Some("expires".into()), ..things() }
}

async fn check(admin: &dyn TableAdmin, tables: &[TableDefinition]) -> leadkey_ops::Result<Vec<String>> {
    leadkey_ops::check(admin, &Vec::from_iter(tables.iter().cloned().map(Wanted::from))).await
}

impl Db {
    async fn apply(&self, tables: &[TableDefinition]) -> leadkey_ops::Result<Vec<String>> {
        let mut steps = Vec::new();
        let count = apply(&*self.admin, tables, |step| steps.push(step.to_string())).await?;
        assert_eq!(count, steps.len());
        Ok(steps)
    }
}

on_each_store! {
    async fn a_table_is_described_as_it_was_created(backend) {
        let db = Db::empty(backend);
        assert_eq!(db.admin.describe_table(TABLE).await, Ok(None));
        db.admin.create_table(&expiring()).await.unwrap();
        assert_eq!(db.admin.describe_table(TABLE).await, Ok(Some(expiring())));
        assert_invalid(db.admin.create_table(&expiring()).await);
    }

    async fn apply_can_be_run_twice(backend) {
        let db = Db::empty(backend);
        let missing = check(&*db.admin, &[expiring()]).await.unwrap_err().to_string();
        assert!(missing.contains("run `leadkey table apply` to create table `things`"), "{missing}");
        assert_eq!(db.apply(&[expiring()]).await.unwrap(), ["create table `things`"]);
        assert_eq!(db.apply(&[expiring()]).await.unwrap(), [""; 0]);
        assert_eq!(check(&*db.admin, &[expiring()]).await.unwrap(), [""; 0]);
    }

    async fn apply_adds_what_is_missing_and_keeps_the_rest(backend) {
        let db = Db::start(backend).await;
        let item = thing("a", [("colour", "red".into()), ("size", 1.into())]);
        db.put_all(TABLE, std::slice::from_ref(&item)).await;
        let by = |name, attribute, kind| index(name, &[(attribute, kind)], &[], false, Projection::All);
        let indexes = vec![by("by_colour", "colour", Kind::S), by("by_size", "size", Kind::N)];
        let wanted = [TableDefinition { indexes, ..expiring() }];
        assert!(check(&*db.admin, &wanted).await.unwrap_err().to_string().contains("add index `by_size`"));
        let steps = [
            "add index `by_colour` to table `things`",
            "add index `by_size` to table `things`",
            "expire items of table `things` by `expires`",
        ];
        assert_eq!(db.apply(&wanted).await.unwrap(), steps);
        assert_eq!(db.apply(&wanted).await.unwrap(), [""; 0]);
        assert_eq!(db.apply(&[things()]).await.unwrap(), [""; 0]);
        let red = Query { index: Some("by_colour".into()), equal: Item::from_iter([("colour", "red".into())]), ..partition() };
        assert_eq!(db.all_pages(red).await, [item]);
    }

    async fn apply_names_every_disagreement_and_changes_nothing(backend) {
        let db = Db::empty(backend);
        db.admin.create_table(&expiring()).await.unwrap();
        let text = Kind::S;
        let disagreeing = TableDefinition {
            name: TABLE.into(),
            key: schema(&[("pk", text)], &[]),
            indexes: vec![
                index("by_group", &[("group", text)], &[("rank", text)], false, Projection::All),
                index("by_label", &[("pk", text)], &[("label", text)], true, Projection::All),
                index("by_date", &[("pk", text)], &[("date", text)], true, Projection::All),
            ],
            ttl_attribute: Some("ttl".into()),
        };
        let wanted = [plain_table("fresh", schema(&[("id", text)], &[])), disagreeing];
        let error = db.apply(&wanted).await.unwrap_err().to_string();
        for part in [
            "table `things`: its key is partition `pk` (S) and sort `sk` (S), but the schema has partition `pk` (S) and sort none",
            "index `by_group`: its key is partition `group` (S) and sort `rank` (N)",
            "index `by_label`: it projects only some attributes",
            "index `by_date`: it is missing, and a local index",
            "its TTL attribute is `expires`, but the schema has `ttl`",
        ] {
            assert!(error.contains(part), "{error}");
        }
        assert_eq!(check(&*db.admin, &wanted).await.unwrap_err().to_string(), error);
        assert_eq!(db.admin.describe_table("fresh").await, Ok(None));
    }

    async fn a_table_that_expires_nothing_is_only_a_warning(backend) {
        let db = Db::start(backend).await;
        let warnings = check(&*db.admin, &[expiring()]).await.unwrap();
        assert_eq!(warnings, ["run `leadkey table apply` to expire items of table `things` by `expires`"]);
    }
}
