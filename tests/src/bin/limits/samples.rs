//! What `leadkey import` holds of a table that is larger than its sample may be.

use std::fs::File;
use std::process::Stdio;
use std::time::Duration;

use leadkey_store::{Item, Value};
use leadkey_tests::{Backend, Process, Sidecar};

use crate::rig::*;

/// Gives how many of the items, each with this value, were sampled, and the command's memory.
async fn sampled(items: usize, value: Value) -> (usize, u64) {
    // In the sidecar, so that the engine's memory is not the command's.
    let mut sidecar = setup(Backend::Engine).start().await;
    let fill = async |store: &dyn leadkey_store::Store| {
        for id in 0..items {
            let key = Value::S(format!("ITEM#{id}").into());
            let item = Item::from_iter([("PK", key), ("SK", "A".into()), ("body", value.clone())]);
            store.batch_put("app", &[item]).await.unwrap();
        }
    };
    sidecar.with_store(fill).await;
    import(&sidecar).await
}

async fn import(sidecar: &Sidecar) -> (usize, u64) {
    let (mut command, said) =
        (sidecar.command(&["import", "--table", "app", "--sample", "1000000"]), sidecar.path("said"));
    let mut process = Process::spawn(command.stdout(Stdio::null()).stderr(File::create(&said).unwrap()));
    let mut peak_kb = 0;
    while process.child.try_wait().unwrap().is_none() {
        // A process that has just ended has no such line.
        let status = std::fs::read_to_string(format!("/proc/{}/status", process.child.id())).unwrap();
        peak_kb = word_after(&status, "VmHWM:").unwrap_or(peak_kb);
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    let said = std::fs::read_to_string(said).unwrap();
    (word_after(&said, "all").expect(&said), peak_kb as u64 >> 10)
}

fn word_after(text: &str, word: &str) -> Option<usize> {
    text.split_whitespace().skip_while(|it| *it != word).nth(1)?.parse().ok()
}

pub async fn samples_of_text() -> u64 {
    let text = Value::S("x".repeat(400_000).into());
    assert_eq!(sampled(660, text.clone()).await.0, 660);
    let (count, peak) = sampled(3000, text).await;
    // The round that passes the limit is kept.
    assert!((670..710).contains(&count), "{count}");
    peak
}

/// A value of two bytes in the table takes dozens in memory.
pub async fn samples_of_small_values() -> u64 {
    let (count, peak) = sampled(400, Value::L(vec![Value::Bool(true); 100_000])).await;
    assert!((60..100).contains(&count), "{count}");
    peak
}
