//! Runs the code blocks of a page, and checks their results.

use std::fs;

use serde_json::Value;

use super::environment::{DocTestEnvironment, ShellJob};
use super::page::{CodeBlock, CommandExample};

/// These commands build or test rowel itself, so a test cannot run them.
const SKIPPED_COMMAND_PREFIXES: [&str; 3] = ["cargo install ", "cargo test ", "tests/real"];
const DEFAULT_ADDRESS: &str = "127.0.0.1:7693";

pub struct PageRunner {
    /// `rowel serve` and its address. It listens on a free port, because the default one may be in
    /// use.
    serve: Option<(ShellJob, String)>,
    pub environment: DocTestEnvironment,
    /// Text in the page's commands, and its replacement. A command ends with a newline.
    pub substitutions: Vec<(String, String)>,
}

impl PageRunner {
    pub fn new() -> Self {
        Self {
            serve: None,
            environment: DocTestEnvironment::new(),
            substitutions: Vec::new(),
        }
    }

    pub fn run_block(&mut self, block: &CodeBlock) {
        match &*block.language {
            "sh" | "console" | "jsonc" => {
                for example in block.parse_examples() {
                    self.run_example(&example);
                }
            }
            "toml" => self.add_settings(block),
            "yaml" => self.append_to_file(
                &format!(
                    "shop/{}",
                    block
                        .get_file_name()
                        .expect("a yaml block must start with a comment that names its file")
                ),
                &block.text,
            ),
            "json" => _ = serde_json::from_str::<Value>(&block.text).expect(&block.text),
            "" | "text" => {
                let prefixes = ["rowel ", "$ ", "examples/run"];
                let is_command =
                    |line: &str| prefixes.iter().any(|start| line.trim().starts_with(start));
                assert!(
                    !block.text.lines().any(is_command),
                    "put this in an `sh` block:\n{}",
                    block.text
                );
            }
            other => panic!("unsupported code block language `{other}`"),
        }
    }

    pub fn stop_server(&mut self) {
        if let Some((mut serve, _)) = self.serve.take() {
            self.environment
                .run_successfully(&format!("kill {}", serve.child.id()));
            assert_eq!(serve.wait_for_exit_code(), 0, "{}", serve.read_output());
        }
    }

    fn run_example(&mut self, example: &CommandExample) {
        let mut command = format!("{}\n", example.strip_comment());
        if SKIPPED_COMMAND_PREFIXES
            .iter()
            .any(|start| command.starts_with(start))
        {
            return;
        }
        for (placeholder, replacement) in &self.substitutions {
            command = command.replace(placeholder, replacement)
        }
        if let Some((_, address)) = &self.serve {
            command = command.replace("agent env ", &format!("agent env --listen {address} "));
        }
        let (code, output) = match command.starts_with("rowel serve") {
            true => (0, self.start_server(&command)),
            false => self.environment.run_command(&command),
        };
        assert_eq!(code, example.get_exit_code(), "$ {command}{output}");
        if let Some(expected) = &example.output {
            assert!(
                matches_pattern(expected, &output),
                "$ {command}--- expected\n{expected}--- actual\n{output}"
            );
        }
    }

    fn start_server(&mut self, command: &str) -> String {
        self.stop_server();
        let mut serve = self.environment.spawn_command(
            &format!("exec {} --listen 0", command.trim_end()),
            "serve.log",
        );
        serve.wait_for_output(|output| output.contains("\ndashboard ") && output.ends_with('\n'));
        let output = serve.read_output();
        let address = output
            .lines()
            .find_map(|line| line.strip_prefix("listening on http://"));
        let address = address.unwrap_or_else(|| panic!("$ {command}{output}"));
        self.serve = Some((serve, address.into()));
        output.replace(address, DEFAULT_ADDRESS)
    }

    /// Appends `block` to the user settings, or to the project settings if it names that file.
    fn add_settings(&self, block: &CodeBlock) {
        let file = match block.get_file_name() {
            Some(".rowel/config.toml") => "shop/.rowel/config.toml",
            _ => ".config/rowel/config.toml",
        };
        self.append_to_file(
            file,
            &block.text.replace(
                "https://",
                &format!("http://{}/", self.environment.provider.address),
            ),
        );
        let (code, report) = self.environment.run_command("rowel doctor");
        assert_eq!(
            code, 0,
            "`rowel doctor` rejects these settings:\n{}\n{report}",
            block.text
        );
    }

    fn append_to_file(&self, file: &str, text: &str) {
        let before = fs::read_to_string(self.environment.home.home.join(file)).unwrap_or_default();
        self.environment.home.write_file(file, before + text);
    }
}

/// Returns true if `output` equals `expected`, in which `…` matches any text.
fn matches_pattern(expected: &str, output: &str) -> bool {
    let Some((start, rest)) = expected.split_once('…') else {
        return expected == output;
    };
    let Some(tail) = output.strip_prefix(start) else {
        return false;
    };
    tail.char_indices()
        .any(|(index, _)| matches_pattern(rest, &tail[index..]))
}
