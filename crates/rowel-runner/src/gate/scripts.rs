//! Finds the scripts that a shell command executes, through package scripts and other shell scripts
//! too.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::makefile::extract_recipes;
use crate::optional_file;
use crate::project_paths::normalize_path;
use crate::test_flags::is_test_path;

const MAX_SCRIPT_BYTES: usize = 256 << 10;
const MAX_NESTING_DEPTH: usize = 8;
const SHELLS: [&str; 6] = ["sh", "bash", "zsh", "dash", "source", "."];
const INTERPRETERS: [&str; 9] = [
    "node", "python", "ruby", "perl", "php", "tsx", "ts-node", "deno", "pwsh",
];
/// Words after which the rest of a command is a command.
const WRAPPERS: &str = "if then else elif do while ! { exec env time nice timeout command npx bunx cross-env c8 nyc uv poetry pipenv run xvfb-run";
/// After these options an interpreter's arguments are not its script.
const NON_SCRIPT_OPTIONS: [&str; 6] = ["-m", "-c", "-e", "-p", "--test", "--eval"];
/// The options and programs that run a script in several packages.
const RECURSIVE_WORDS: &str = "--workspaces -ws --workspace -w -r --recursive --filter -F workspace workspaces turbo lerna nx";
/// Each task runner and the files that define its targets.
const TASK_RUNNERS: [(&str, &[&str]); 4] = [
    ("make", &["Makefile", "makefile", "GNUmakefile"]),
    ("just", &["justfile", "Justfile"]),
    ("nox", &["noxfile.py"]),
    ("tox", &["tox.ini"]),
];

/// All paths are relative to the root of the repository.
#[derive(Debug, Default)]
pub struct ExecutedScripts {
    pub files: BTreeSet<PathBuf>,
    /// The names of the executed entries of `scripts`, by `package.json`.
    package_scripts: BTreeMap<PathBuf, BTreeSet<String>>,
    /// The names of the entries that are executed in every package of a monorepo.
    recursive_scripts: BTreeSet<String>,
}

impl ExecutedScripts {
    /// Lists the executed entries of `scripts` in the file at `path`.
    pub fn list_package_scripts(&self, path: &Path) -> Vec<&String> {
        let recursive = self
            .recursive_scripts
            .iter()
            .filter(|_| path.ends_with("package.json"));
        self.package_scripts
            .get(path)
            .into_iter()
            .flatten()
            .chain(recursive)
            .collect()
    }
}

struct ScriptScanner<'s> {
    root: &'s Path,
    scripts: ExecutedScripts,
    /// Each Makefile with the targets for which it has been scanned.
    scanned_targets: BTreeSet<(PathBuf, String)>,
}

/// Returns the scripts that `commands` execute when they run in `directory` of the working tree at
/// `root`.
pub fn find_executed_scripts(root: &Path, directory: &Path, commands: &[&str]) -> ExecutedScripts {
    let mut scanner = ScriptScanner {
        root,
        scripts: ExecutedScripts::default(),
        scanned_targets: BTreeSet::new(),
    };
    for command in commands {
        scanner.scan_script(command, directory, 0);
    }
    scanner.scripts
}

impl ScriptScanner<'_> {
    fn read_file(&self, path: &Path) -> String {
        let text = rowel_store::file::read_text(&self.root.join(path), MAX_SCRIPT_BYTES);
        optional_file::ok_or_log(text, path).unwrap_or_default()
    }

    fn scan_script(&mut self, script: &str, directory: &Path, depth: usize) {
        if depth > MAX_NESTING_DEPTH {
            return;
        }
        let mut directory = directory.to_owned();
        for line in script.replace("\\\n", " ").lines() {
            let spaced = ["&", "|", ";", "(", ")"]
                .iter()
                .fold(line.to_owned(), |line, operator| {
                    line.replace(operator, " ; ")
                });
            for words in shlex::split(&spaced)
                .unwrap_or_default()
                .split(|word| word == ";")
            {
                match words {
                    [cd, target] if cd == "cd" => {
                        directory = normalize_path(&directory.join(target)).unwrap_or(directory)
                    }
                    _ => self.scan_command(words, &directory, depth),
                }
            }
        }
    }

    fn scan_command(&mut self, words: &[String], directory: &Path, depth: usize) {
        let is_prefix = |word: &&String| {
            word.contains('=')
                || word.starts_with(|c: char| c == '-' || c.is_ascii_digit())
                || WRAPPERS.split(' ').any(|wrapper| wrapper == *word)
        };
        let Some((program, arguments)) =
            words[words.iter().take_while(is_prefix).count()..].split_first()
        else {
            return;
        };
        let name = program.rsplit('/').next().unwrap_or_default();
        let name = if name == "." {
            name
        } else {
            name.trim_end_matches(|c: char| c == '.' || c.is_ascii_digit())
        };
        let mut operands = arguments.iter().filter(|word| {
            !word.starts_with('-') && !["run", "run-script"].contains(&word.as_str())
        });
        let options: Vec<_> = arguments
            .iter()
            .take_while(|word| word.starts_with('-'))
            .collect();
        if program.contains('/') {
            self.add_file(program, directory, depth);
        }
        let is_recursive = words.iter().any(|word| {
            RECURSIVE_WORDS
                .split(' ')
                .any(|known| word.split('=').next() == Some(known))
        });
        if is_recursive && ["npm", "pnpm", "yarn", "bun", "turbo", "lerna", "nx"].contains(&name) {
            self.scripts
                .recursive_scripts
                .extend(operands.clone().cloned());
        }
        let targets: Vec<_> = operands
            .clone()
            .map(String::as_str)
            .filter(|word| !word.contains('='))
            .collect();
        match (name, operands.next()) {
            (name, Some(script))
                if SHELLS.contains(&name)
                    && options
                        .iter()
                        .any(|option| !option.starts_with("--") && option.contains('c')) =>
            {
                self.scan_script(script, directory, depth + 1)
            }
            (name, Some(path)) if SHELLS.contains(&name) => self.add_file(path, directory, depth),
            (name, Some(path)) if INTERPRETERS.contains(&name) => {
                if !options
                    .iter()
                    .any(|option| NON_SCRIPT_OPTIONS.contains(&option.as_str()))
                {
                    self.add_file(path, directory, depth);
                }
            }
            ("npm" | "pnpm" | "yarn" | "bun", Some(script)) => {
                let prefix = arguments
                    .windows(2)
                    .find(|pair| ["--prefix", "-C", "--cwd", "--dir"].contains(&&*pair[0]))
                    .map(|pair| &pair[1]);
                let script = if prefix == Some(script) {
                    operands.next().unwrap_or(script)
                } else {
                    script
                };
                let directory = prefix
                    .and_then(|prefix| normalize_path(&directory.join(prefix)))
                    .unwrap_or(directory.to_owned());
                self.add_package_script(
                    if script == "t" { "test" } else { script },
                    &directory,
                    depth,
                )
            }
            (name, _) => {
                for file in TASK_RUNNERS
                    .iter()
                    .filter(|(runner, _)| *runner == name)
                    .flat_map(|(_, files)| *files)
                {
                    if self.root.join(directory).join(file).is_file() {
                        self.add_file(file, directory, depth);
                        let path = directory.join(file);
                        if name == "make"
                            && self
                                .scanned_targets
                                .insert((path.clone(), targets.join(" ")))
                        {
                            self.scan_script(
                                &extract_recipes(&self.read_file(&path), &targets),
                                directory,
                                depth + 1,
                            );
                        }
                    }
                }
            }
        }
    }

    fn add_file(&mut self, path: &str, directory: &Path, depth: usize) {
        let Some(path) = normalize_path(&directory.join(path)) else {
            return;
        };
        let text = self.read_file(&path);
        let is_shell_script = path
            .extension()
            .is_some_and(|extension| extension == "sh" || extension == "bash")
            || text
                .lines()
                .next()
                .is_some_and(|line| line.starts_with("#!") && line.contains("sh"));
        // A package's `test` script often names the file to which a task adds its tests. Changes to
        // it are flagged.
        let is_test_file = depth > 0 && !is_shell_script && is_test_path(&path);
        if !is_test_file && self.scripts.files.insert(path.clone()) && is_shell_script {
            self.scan_script(&text, directory, depth + 1);
        }
    }

    fn add_package_script(&mut self, name: &str, directory: &Path, depth: usize) {
        let mut manifests = directory
            .ancestors()
            .map(|directory| directory.join("package.json"));
        let Some(manifest) = manifests.find(|path| self.root.join(path).is_file()) else {
            return;
        };
        let package = optional_file::parse_json_or_null(&self.read_file(&manifest), &manifest);
        for name in [format!("pre{name}"), name.to_owned(), format!("post{name}")] {
            if self
                .scripts
                .package_scripts
                .entry(manifest.clone())
                .or_default()
                .insert(name.clone())
            {
                let script = package["scripts"][&name].as_str().unwrap_or_default();
                self.scan_script(script, manifest.parent().unwrap_or(directory), depth + 1);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn finds_scripts_through_wrappers_package_scripts_and_nested_scripts() {
        let root = tempfile::tempdir().unwrap();
        let package = r#"{"scripts": {"test": "npm run unit && node test/index.js", "unit": "node tools/unit.js src/a.js"}}"#;
        for (name, text) in [
            ("package.json", package),
            ("outer.sh", ". ./inner.sh"),
            (
                "Makefile",
                ".PHONY: test\nrun:\n\tnode src/server.js\ntest: unit\nunit:\n\t@./from-make.sh",
            ),
        ] {
            std::fs::write(root.path().join(name), text).unwrap();
        }
        for (command, expected) in [
            ("sh scripts/verify.sh src/main.c", "scripts/verify.sh"),
            ("CI=1 timeout 60 ./run-tests --fast | tail", "run-tests"),
            ("cd web&&bash -e 'my checks.sh'", "web/my checks.sh"),
            ("bash -ec 'uv run python3.12 check.py'", "check.py"),
            ("sh outer.sh", "inner.sh outer.sh"),
            ("npm test", "tools/unit.js"),
            ("make test", "Makefile from-make.sh"),
            ("make", "Makefile src/server.js"),
            (
                "python -m pytest tests/test_a.py; node --test a.js; eslint src/a.js; /bin/true",
                "",
            ),
        ] {
            let files = find_executed_scripts(root.path(), Path::new(""), &[command]).files;
            assert_eq!(
                files
                    .iter()
                    .map(|path| path.to_str().unwrap())
                    .collect::<Vec<_>>()
                    .join(" "),
                expected,
                "{command}"
            );
        }
        for (command, expected) in [
            ("npm test --workspaces", true),
            ("pnpm -r test", true),
            ("npx turbo run test", true),
            ("npm test", false),
        ] {
            let scripts = find_executed_scripts(root.path(), Path::new(""), &[command]);
            assert_eq!(
                scripts
                    .list_package_scripts(Path::new("cart/package.json"))
                    .contains(&&"test".to_owned()),
                expected,
                "{command}"
            );
        }
        let scripts =
            find_executed_scripts(root.path(), Path::new(""), &["yarn test"]).package_scripts;
        assert!(
            ["pretest", "test", "unit"]
                .iter()
                .all(|name| scripts[Path::new("package.json")].contains(*name))
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::with_cases(128) })]

        #[test]
        fn found_paths_stay_inside_repository(command in "((sh|cd|node|npm|-c|\\.\\.|\\./|/|a|'|;|&&) ?){0,12}") {
            for path in find_executed_scripts(Path::new("/nonexistent"), Path::new("app"), &[&command]).files {
                prop_assert_eq!(normalize_path(&path), Some(path));
            }
        }
    }
}
