use std::sync::Mutex;

use super::*;

fn paths(entries: Vec<Entry>) -> Vec<String> {
    entries.into_iter().map(|entry| entry.path).collect()
}

#[tokio::test]
async fn a_folder_and_a_bucket_behave_alike() {
    let folder = tempfile::tempdir().unwrap();
    for store in [Store::open(folder.path().join("new/озеро 1%")), Store::open("memory://alike/a/b")] {
        let store = store.unwrap();
        assert_eq!(store.get("log/1").await.unwrap(), None);
        assert_eq!(store.list("log").await.unwrap(), []);

        assert!(store.create("log/1", "first".into()).await.unwrap());
        assert!(!store.create("log/1", "second".into()).await.unwrap());
        assert_eq!(store.get("log/1").await.unwrap().unwrap(), "first");

        let name = "raw/source=цены/x.parquet";
        store.put(name, "old".into(), Durability::Lazy).await.unwrap();
        store.put(name, "new".into(), Durability::Synced).await.unwrap();
        let scanned = object_store::ObjectStoreExt::get(&store.objects(), &store.path(name)).await.unwrap();
        assert_eq!(scanned.bytes().await.unwrap(), "new");
        assert_eq!(paths(store.list("").await.unwrap()), ["log/1", name]);
        assert_eq!(paths(store.list("raw/").await.unwrap()), [name]);
        assert_eq!(paths(store.list_after("", "log/1").await.unwrap()), [name]);

        let large: Vec<u8> = (0..=250).collect::<Vec<u8>>().repeat(80_000);
        let mut staged = store.stage(Durability::Synced).unwrap();
        staged.write_all(&large).unwrap();
        assert_eq!(staged.finish("files/large").unwrap(), large.len() as u64);
        let mut read = Vec::new();
        store.reader("files/large").unwrap().read_to_end(&mut read).unwrap();
        assert!(read == large);

        store.delete("log/1").await.unwrap();
        store.delete("log/1").await.unwrap();
        assert!(store.reader("log/1").is_err());
        assert!(store.put("../outside", "x".into(), Durability::Lazy).await.is_err());
        drop(store.stage(Durability::Lazy).unwrap());
        assert_eq!(store.list(STAGING).await.unwrap(), []);
    }
}

#[tokio::test]
async fn reading_creates_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path().join("absent")).unwrap();
    assert_eq!(store.list("").await.unwrap(), []);
    assert_eq!(store.get("varve.toml").await.unwrap(), None);
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 0);
}

#[tokio::test]
async fn bytes_are_synced_before_the_name_and_folders_after_it() {
    let folder = tempfile::tempdir().unwrap();
    let steps = Arc::new(Mutex::new(Vec::new()));
    let seen = steps.clone();
    let store = Store::open(folder.path()).unwrap().with_faults(Faults::new(move |step| {
        if step.phase == Phase::After && step.operation != Operation::Write {
            seen.lock().unwrap().push(format!("{:?} {}", step.operation, step.path));
        }
        Ok(())
    }));
    store.put("cache/c", "x".into(), Durability::Lazy).await.unwrap();
    store.put("a/b/c", "x".into(), Durability::Synced).await.unwrap();
    let expected = ["Name cache/c", "Sync a/b/c", "Name a/b/c", "SyncFolder a/b", "SyncFolder a", "SyncFolder "];
    assert_eq!(*steps.lock().unwrap(), expected);
}

#[test]
fn a_password_in_a_url_is_refused_and_not_repeated() {
    let message = Store::open("memory://user:hunter2@bucket/lake").unwrap_err().to_string();
    assert!(message.contains("environment") && !message.contains("hunter2"), "{message}");
}
