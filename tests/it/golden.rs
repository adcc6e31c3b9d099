//! Golden digests of fixed seeds, which are equal in debug and release builds. A change needs a changelog entry.

use crate::support::TempWorkspace;

#[test]
fn seeds_keep_their_digests() {
    let workspace = TempWorkspace::new();
    for (arguments, digest) in [
        ("run --seed 1", "81143433df661e9d"),
        ("run --seed 9fceb02d --profile hostile", "4e2f1959a1fccb4f"),
        (
            "run --seed 3 --profile sim800l --alphabet ucs2 --length 60..400 --loopback --delivery-reports",
            "ed2f81ee0cf60bd1",
        ),
        ("sweep --seed 4 --profile congested --seeds 20", "0103ba8fd2affbaa"),
        ("sweep --seed 5 --profile hostile --seeds 40", "ba5171cf95fee925"),
    ] {
        assert_eq!(workspace.run_json(arguments)["digest"], digest, "{arguments}");
    }
}
