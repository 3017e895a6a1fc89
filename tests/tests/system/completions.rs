//! `tidings completions`.

use tidings_tests::{Run, binary, tidings};

/// Loads the script as the manual says, and calls the function that it registers, as bash does on Tab.
const COMPLETE: &str = r#"
source <("$0" completions bash)
function=$(complete -p tidings | sed 's/.* -F \([^ ]*\) .*/\1/')
COMP_WORDS=(tidings "$@"); COMP_CWORD=$#
"$function" tidings "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
echo "${COMPREPLY[*]}"
"#;

#[test]
fn bash_completes_commands_flags_and_values() {
    let complete =
        |words: &[&str]| Run::program("bash").args(&["-c", COMPLETE]).arg(binary()).args(words).run().success().stdout;
    assert_eq!(complete(&["tra"]), "trace\n");
    assert_eq!(complete(&["apply", "--dr"]), "--dry-run\n");
    assert_eq!(complete(&["subscriptions", "dead"]), "dead-letters\n");
    assert_eq!(complete(&["completions", "z"]), "zsh\n");
}

#[test]
fn other_shells_have_scripts_and_an_unknown_one_is_refused() {
    for shell in ["zsh", "fish", "PowerShell", "elvish"] {
        assert!(tidings(&["completions", shell]).run().success().stdout.contains("dry-run"), "{shell}");
    }
    tidings(&["completions", "csh"]).run().exits_with(2).says("bash");
}
