//! Classifies a shell command line by its keywords.

use std::borrow::Cow;

/// Commands that execute their remaining arguments.
const WRAPPER_COMMANDS: [&str; 13] = [
    "sudo", "time", "timeout", "env", "nice", "npx", "bunx", "uv", "uvx", "poetry", "bundle",
    "exec", "run",
];
const INSPECTION_COMMANDS: [&str; 18] = [
    "cat", "cd", "echo", "find", "git", "grep", "head", "ls", "nl", "printf", "pwd", "rg", "sed",
    "sort", "tail", "test", "wc", "which",
];
const TEST_KEYWORDS: [&str; 9] = [
    "test", "tests", "pytest", "jest", "vitest", "rspec", "nextest", "unittest", "ctest",
];
const STATIC_CHECK_KEYWORDS: [&str; 16] = [
    "check",
    "lint",
    "clippy",
    "fmt",
    "format",
    "tsc",
    "typecheck",
    "mypy",
    "pyright",
    "ruff",
    "eslint",
    "biome",
    "credo",
    "precommit",
    "validate",
    "verify",
];
const FILE_WRITE_COMMANDS: [&str; 9] = [
    "apply_patch",
    "patch",
    "cp",
    "mv",
    "rm",
    "tee",
    "touch",
    "ln",
    "chmod",
];
const INSTALL_KEYWORDS: [&str; 5] = ["install", "uninstall", "add", "ci", "deps.get"];
const GIT_WRITE_SUBCOMMANDS: [&str; 11] = [
    "stash",
    "checkout",
    "switch",
    "restore",
    "reset",
    "apply",
    "merge",
    "rebase",
    "pull",
    "revert",
    "cherry-pick",
];
/// Programs whose output changes independently of the agent.
const MONITORING_COMMANDS: [&str; 13] = [
    "ps",
    "pgrep",
    "curl",
    "gh",
    "kubectl",
    "docker",
    "tail",
    "tmux",
    "lsof",
    "date",
    "ping",
    "squeue",
    "nvidia-smi",
];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CommandEffects {
    pub runs_tests: bool,
    /// The command lints, formats, checks types or runs commit hooks.
    pub runs_static_checks: bool,
    pub commits: bool,
    /// The command modifies files, which includes installing a dependency.
    pub edits_files: bool,
    pub sleeps: bool,
    pub monitors: bool,
    /// The command runs `git diff` or `git branch`.
    pub compares_versions: bool,
    /// The command runs `git stash`, `git switch` or `git bisect`.
    pub switches_version: bool,
}

impl CommandEffects {
    pub fn from_command(command: &str) -> Self {
        let mut effects = Self::default();
        for (index, segment) in split_commands(command).enumerate() {
            let mut words = split_words(segment);
            let program = words.next().unwrap_or_default();
            let first = words.next().unwrap_or_default();
            let iter_keywords = || {
                [program, first]
                    .into_iter()
                    .chain(words.clone().take(1))
                    .flat_map(|word| word.split(['/', '.', ':', '_']))
            };
            let is_git = |subcommands: &[&str]| program == "git" && subcommands.contains(&first);
            if !INSPECTION_COMMANDS.contains(&program) && !FILE_WRITE_COMMANDS.contains(&program) {
                effects.runs_tests |= iter_keywords().any(|name| TEST_KEYWORDS.contains(&name));
                effects.runs_static_checks |= program == "pre-commit"
                    || iter_keywords().any(|name| STATIC_CHECK_KEYWORDS.contains(&name));
                effects.edits_files |=
                    INSTALL_KEYWORDS.contains(&program) || INSTALL_KEYWORDS.contains(&first);
            }
            if is_git(&["commit"]) {
                // The rest is the commit message, which must not be parsed as commands.
                return Self {
                    runs_static_checks: true,
                    commits: true,
                    ..effects
                };
            }
            effects.sleeps |= matches!(program, "sleep" | "wait" | "watch" | "until");
            effects.monitors |=
                MONITORING_COMMANDS.contains(&program) && (program != "tail" || index == 0);
            effects.compares_versions |= is_git(&["diff", "branch"]);
            effects.switches_version |= is_git(&["stash", "switch", "bisect"]);
            effects.edits_files |= FILE_WRITE_COMMANDS.contains(&program)
                && !is_temporary_path(segment.rsplit(' ').next().unwrap_or_default())
                || is_git(&GIT_WRITE_SUBCOMMANDS)
                || matches!(program, "sed" | "perl")
                    && segment
                        .split(' ')
                        .any(|word| word.starts_with("-i") || word == "-pi")
                || has_file_redirection(segment);
        }
        // Agents often edit files with inline scripts.
        effects.edits_files |=
            command.contains("<<") && ["write", "open("].iter().any(|call| command.contains(call));
        effects
    }

    pub fn is_check(self) -> bool {
        self.runs_tests || self.runs_static_checks
    }
}

/// Splits a command line into simple commands, excluding any here-document body.
fn split_commands(command: &str) -> impl Iterator<Item = &str> {
    let end = command.find("<<").map_or(command.len(), |offset| {
        offset + command[offset..].find('\n').unwrap_or(0)
    });
    command[..end]
        .split(['&', '|', ';', '\n', '('])
        .map(str::trim)
        .filter(|segment| !segment.is_empty())
}

/// Splits a simple command into words, starting at the program name.
fn split_words(segment: &str) -> impl Iterator<Item = &str> + Clone {
    let is_wrapper = |word: &&str| {
        WRAPPER_COMMANDS.contains(word)
            || *word == "do"
            || word.contains('=')
            || word.starts_with(|c: char| c.is_ascii_digit())
    };
    segment.split_ascii_whitespace().skip_while(is_wrapper)
}

fn is_temporary_path(path: &str) -> bool {
    path.starts_with("/dev/") || path.starts_with("/tmp/") || path.ends_with(".log")
}

fn has_file_redirection(segment: &str) -> bool {
    let target = segment
        .split_once(" >")
        .and_then(|(_, rest)| rest.trim_start_matches('>').split_ascii_whitespace().next());
    target.is_some_and(|path| path.contains(['.', '/']) && !is_temporary_path(path))
}

/// Returns a canonical form of `command`, so that equivalent invocations compare equal. Output
/// filters are stripped from checks.
pub fn normalize_command<'c>(
    command: &'c str,
    effects: CommandEffects,
    cwd: Option<&str>,
) -> Cow<'c, str> {
    let mut command = command.trim();
    let in_cwd = command.strip_prefix("cd ").and_then(|rest| {
        rest.strip_prefix(cwd?)?
            .trim_start_matches('/')
            .strip_prefix(" && ")
    });
    command = in_cwd.unwrap_or(command);
    while let Some((before, filter)) = command.rsplit_once('|').filter(|_| effects.is_check()) {
        let is_filter =
            ["head", "tail", "cat"].contains(&split_words(filter).next().unwrap_or_default());
        if !is_filter || before.ends_with('|') || filter.contains(['&', ';']) {
            break;
        }
        command = before.trim_end();
    }
    let command = command.trim_end_matches(" 2>&1").trim();
    if command.contains("  ") || command.contains(['\t', '\n']) {
        command
            .split_ascii_whitespace()
            .collect::<Vec<_>>()
            .join(" ")
            .into()
    } else {
        command.into()
    }
}

/// Returns the program and its subcommand, such as `cargo test`.
pub fn get_program_name(command: &str) -> String {
    let is_setup = |segment: &&str| {
        matches!(
            split_words(segment).next(),
            None | Some("cd" | "export" | "source" | "set" | "#")
        )
    };
    let mut segments = split_commands(command).filter(|segment| !is_setup(segment));
    let first = segments.next().unwrap_or(command);
    // In `git add . && git commit`, the commit hooks dominate the duration.
    let mut words = split_words(
        segments
            .find(|segment| {
                CommandEffects::from_command(segment).is_check()
                    && !CommandEffects::from_command(first).is_check()
            })
            .unwrap_or(first),
    );
    let program = words.next().unwrap_or_default();
    let is_subcommand = |word: &&str| {
        word.bytes()
            .all(|byte| byte.is_ascii_lowercase() || b"-.:".contains(&byte))
            && !word.starts_with('-')
    };
    let has_subcommands = program == "git" || !INSPECTION_COMMANDS.contains(&program);
    match words
        .find(|word| *word != "run")
        .filter(is_subcommand)
        .filter(|_| has_subcommands)
    {
        Some(subcommand) => format!("{program} {subcommand}"),
        None => program.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn test_keyword_in_argument_is_not_test_command() {
        let tests = [
            "sh test.sh",
            "CI=1 npx vitest run",
            "cd web && npm run test:unit 2>&1 | tail",
            "python -m pytest",
        ];
        assert_eq!(
            tests.map(|command| CommandEffects::from_command(command).runs_tests),
            [true; 4]
        );
        assert_eq!(
            ["cat test.sh", "rg lint src", "git diff tests"]
                .map(|command| CommandEffects::from_command(command).is_check()),
            [false; 3]
        );
    }

    #[test]
    fn detects_file_edits_in_shell_commands() {
        let edits = [
            "sed -i s/a/b/ a.py",
            "cat > a.py <<E\nx\nE",
            "cat <<E >a.py\nx\nE",
            "git stash",
            "mv a b",
            "uv add rich",
        ];
        assert_eq!(
            edits.map(|command| CommandEffects::from_command(command).edits_files),
            [true; 6]
        );
        let read_only_commands = [
            "make >/dev/null 2>&1",
            "make > /tmp/out",
            "sed -n 1,9p a.py",
            "awk '$1 > 3'",
            "make | tee make.log",
        ];
        assert_eq!(
            read_only_commands.map(|command| CommandEffects::from_command(command).edits_files),
            [false; 5]
        );
    }

    #[test]
    fn commit_message_is_not_parsed_as_commands() {
        let effects = CommandEffects::from_command(
            "git add . && git commit -m 'Fix the cart\n\nAdd tests; rm cruft; wait less'",
        );
        assert_eq!(
            effects,
            CommandEffects {
                runs_static_checks: true,
                commits: true,
                ..CommandEffects::default()
            }
        );
    }

    #[test]
    fn strips_output_filter_only_from_checks() {
        let normalize = |command| {
            normalize_command(
                command,
                CommandEffects::from_command(command),
                Some("/shop"),
            )
            .into_owned()
        };
        assert_eq!(
            ["cd /shop && cargo  test 2>&1 | tail -20", " cargo test "].map(normalize),
            ["cargo test"; 2]
        );
        for command in [
            "cat a | head",
            "cd /shop/web && cargo test",
            "cargo test || cat log",
        ] {
            assert_eq!(normalize(command), command);
        }
        assert_eq!(
            ["cd a && npm run build -w", "ls src", "timeout 9 pytest -x"].map(get_program_name),
            ["npm build", "ls", "pytest"]
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::with_cases(256) })]

        #[test]
        fn surrounding_whitespace_does_not_affect_normalization(command in r"(make|test|tail|é|cd /a|2>&1|<<|[ |&;>\n]){0,10}") {
            let padded = format!("  {command} ");
            let effects = CommandEffects::from_command(&command);
            prop_assert_eq!(normalize_command(&padded, effects, Some("/a")), normalize_command(&command, effects, Some("/a")));
            prop_assert_eq!(get_program_name(&padded), get_program_name(&command));
        }
    }
}
