//! A backup of a broker that has a journal.

use super::*;
use crate::operating::Backup;

#[tokio::test(flavor = "multi_thread")]
async fn a_restored_folder_does_not_replace_its_newer_journal_until_that_is_deleted() {
    let line = Line::on(Rabbit::shared());
    let mut broker = line.found();
    publish(&broker, 1..=2);
    let backup = Backup::of(&broker);
    publish(&broker, 3..=3);
    backup.replace_folder(&mut broker);
    assert_fails(&mut line.spawn(broker.data_folder()), "this folder is out of date");
    assert_eq!(kept(&line.start()), [1, 2, 3]);

    Rabbit::shared().channel().await.queue_delete(line.stream().into(), Default::default()).await.unwrap();
    broker.restart();
    publish(&broker, 4..=4);
    broker.kill();
    assert_eq!(kept(&line.start()), [1, 2, 4]);
}
