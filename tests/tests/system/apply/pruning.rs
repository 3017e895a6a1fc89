//! What `--prune` removes, and what it leaves.

use super::*;

const ALL: &str = "
    views.A.query = 'SELECT id FROM Order'
    views.B.query = 'SELECT id FROM A'
    subscriptions.b.type = 'B'
    subscriptions.orders.type = 'Order'";

#[test]
fn only_the_kinds_that_the_file_has_are_pruned_and_only_when_asked() {
    let broker = shop();
    apply(&broker, ALL).run().success();
    publish(&broker, 1, 1);
    let keeps_b = "subscriptions.b.type = 'B'";
    assert_eq!(steps(apply(&broker, "").arg("--prune")), "");
    assert_eq!(steps(apply(&broker, keeps_b)), "unchanged b");
    let plan = apply(&broker, keeps_b).args(&["--prune", "--dry-run"]).run().success().says("1 to remove").stdout;
    assert!(plan.contains("orders  its place goes with it: 1"), "{plan}");
    assert_eq!(names(&broker), json!(["A", "B", "b", "orders"]));

    assert_eq!(steps(apply(&broker, keeps_b).arg("--prune")), "unchanged b, remove orders");
    assert_eq!(names(&broker), json!(["A", "B", "b"]));
    assert_eq!(steps(apply(&broker, "[views]\n[subscriptions]").arg("--prune")), "remove b, remove B, remove A");
    assert_eq!(names(&broker), json!([]));
    assert_eq!(get(&broker, "types/Order")["name"], "Order");
}

#[test]
fn a_view_that_something_still_reads_is_not_pruned() {
    let broker = shop();
    apply(&broker, ALL).run().success();
    for (file, refusal) in [
        ("[views]", r#"view "B": pruning would remove it, but subscription "b" reads it"#),
        ("[views]\n[subscriptions.new]\ntype = 'A'", r#"view "A": pruning would remove it, but subscription "new""#),
        ("views.B.query = 'SELECT id FROM A'", r#"view "A": pruning would remove it, but view "B" reads it"#),
    ] {
        apply(&broker, file).arg("--prune").run().exits_with(2).says(refusal);
    }
    assert_eq!(names(&broker), json!(["A", "B", "b", "orders"]));
}
