//! Parses documentation pages into code blocks.

use std::fs;
use std::path::{Path, PathBuf};

use rowel_testkit::list_files;

pub const REPOSITORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

pub struct DocPage {
    /// The path in the repository, such as `docs/setup.md`.
    pub name: String,
    pub text: String,
}

pub struct CodeBlock {
    pub language: String,
    pub text: String,
}

pub struct CommandExample<'b> {
    /// The command line, including its comment.
    pub command: &'b str,
    /// The expected output in a `console` block. `…` matches any text.
    pub output: Option<String>,
}

impl DocPage {
    pub fn load(name: &str) -> Self {
        Self {
            name: name.into(),
            text: fs::read_to_string(Path::new(REPOSITORY).join(name)).unwrap(),
        }
    }

    pub fn load_all() -> Vec<Self> {
        let docs = list_files(&Path::new(REPOSITORY).join("docs"));
        let names = docs
            .iter()
            .map(|path| path.strip_prefix(REPOSITORY).unwrap().to_str().unwrap());
        names
            .filter(|name| name.ends_with(".md"))
            .chain(["README.md", "CONTRIBUTING.md"])
            .map(Self::load)
            .collect()
    }

    pub fn get_path(&self) -> PathBuf {
        Path::new(REPOSITORY).join(&self.name)
    }

    /// Returns the fenced blocks, and each indented line as a block with no language.
    pub fn parse_blocks(&self) -> Vec<CodeBlock> {
        let mut lines = self.text.lines();
        let mut blocks = Vec::new();
        while let Some(line) = lines.next() {
            if let Some(language) = line.trim_start().strip_prefix("```") {
                let body = lines.by_ref().take_while(|line| line.trim() != "```");
                let text = body
                    .flat_map(|line| [line, "\n"])
                    .collect::<String>()
                    .replace("\\\n", "");
                blocks.push(CodeBlock {
                    language: language.into(),
                    text,
                });
            } else if line.starts_with("    ") {
                blocks.push(CodeBlock {
                    language: String::new(),
                    text: line.into(),
                });
            }
        }
        blocks
    }
}

impl CodeBlock {
    /// Returns the commands of a `sh`, `console` or `jsonc` block.
    pub fn parse_examples(&self) -> Vec<CommandExample<'_>> {
        let prompt = match &*self.language {
            "sh" => "",
            "console" => "$ ",
            "jsonc" => "// ",
            _ => return Vec::new(),
        };
        let mut examples = Vec::<CommandExample>::new();
        let shows_output = self.language == "console";
        for line in self.text.lines() {
            // Other comments in JSON are not commands.
            let is_command = |line: &&str| self.language != "jsonc" || line.starts_with("rowel");
            if let Some(command) = line.strip_prefix(prompt).filter(is_command) {
                examples.push(CommandExample {
                    command,
                    output: shows_output.then(String::new),
                });
            } else if shows_output {
                let last = examples.last_mut().and_then(|last| last.output.as_mut());
                last.expect("a console block must start with `$ `")
                    .extend([line, "\n"]);
            }
        }
        examples
    }

    /// Returns the path in a comment on the first line, such as `# .rowel/config.toml`.
    pub fn get_file_name(&self) -> Option<&str> {
        self.text.lines().next()?.strip_prefix("# ")
    }
}

impl CommandExample<'_> {
    pub fn strip_comment(&self) -> &str {
        self.command.split(" # ").next().unwrap().trim()
    }

    /// Returns the expected exit code: `N` if the comment contains `exits N`, and otherwise 0.
    pub fn get_exit_code(&self) -> i32 {
        let parse_code = || {
            self.command
                .split_once(" # ")?
                .1
                .split_once("exits ")?
                .1
                .get(..1)?
                .parse()
                .ok()
        };
        parse_code().unwrap_or(0)
    }
}
