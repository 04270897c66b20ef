use anyhow::Result;
use leadkey_engine::{PartitionReport, Remote};

use super::print;
use crate::config::ConfigFile;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    file: ConfigFile,
    /// The data directory, such as the one that `leadkey dev` prints [default: the configured one]
    #[arg(long, value_name = "FOLDER")]
    data: Option<std::path::PathBuf>,
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
}

pub async fn run(Arguments { file, data, json }: Arguments) -> Result<()> {
    let data = match data {
        Some(data) => data,
        None => file.read()?.embedded("partitions")?.0.into(),
    };
    let partitions = Remote::new(data).partitions().await?;
    if json {
        return partitions.iter().try_for_each(|partition| print(serde_json::to_string(partition)?));
    }
    let titles = ["TABLE/INDEX", "HASHES", "ITEMS", "BYTES", "READ UNITS", "WRITE UNITS", "THROTTLED", "HOT KEY"];
    let rows = Vec::from_iter([titles.map(String::from)].into_iter().chain(partitions.iter().map(row)));
    let widths: [_; 8] = std::array::from_fn(|column| rows.iter().map(|row| row[column].len()).max().unwrap_or(0));
    rows.iter().try_for_each(|row| {
        print(String::from_iter(row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  "))).trim_end())
    })
}

fn row(partition: &PartitionReport) -> [String; 8] {
    let PartitionReport { table, index, first_hash, last_hash, hot_key, .. } = partition;
    [
        index.as_ref().map_or(table.to_string(), |index| format!("{table}/{index}")),
        format!("{first_hash:08x}-{last_hash:08x}"),
        partition.items.to_string(),
        partition.bytes.to_string(),
        partition.read_units.to_string(),
        partition.write_units.to_string(),
        partition.throttled.to_string(),
        hot_key.as_ref().and_then(|key| serde_json::to_string(key).ok()).unwrap_or_default(),
    ]
}
