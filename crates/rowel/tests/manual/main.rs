//! Runs every command in the README and in `docs/`. Each page runs from top to bottom in its own
//! environment. The page that needs PostgreSQL is run by the shared history tests.

mod environment;
mod page;
mod runner;
mod setup;

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread;

use page::DocPage;
use runner::PageRunner;

fn run_page(page: &DocPage) {
    let mut runner = PageRunner::new();
    setup::set_up_page(&page.name, &mut runner);
    for block in page.parse_blocks().iter() {
        runner.run_block(block);
    }
    runner.stop_server();
}

#[test]
fn all_documented_commands_succeed() {
    let pages = DocPage::load_all()
        .into_iter()
        .filter(|page| page.name != "docs/teams.md");
    let start = |page: DocPage| {
        thread::Builder::new()
            .name(page.name.clone())
            .spawn(move || run_page(&page))
    };
    let threads: Vec<_> = pages.map(|page| start(page).unwrap()).collect();
    let failed = threads.into_iter().filter_map(|thread| {
        let name = thread.thread().name().unwrap().to_owned();
        thread.join().err().map(|_| name)
    });
    assert_eq!(failed.collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn invalid_page_fails() {
    let passes = |text: &str| {
        let page = DocPage {
            name: String::new(),
            text: text.into(),
        };
        catch_unwind(AssertUnwindSafe(|| run_page(&page))).is_ok()
    };
    assert!(passes(
        "```console\n$ rowel --version\nrowel …\n$ rowel task show 9 # exits 2\n…\n```"
    ));
    for text in [
        "```sh\nrowel task show 9\n```",
        "```sh\nrowel --version # exits 1\n```",
        "```sh\neval \"$(rowel agent env nobody)\"\n```",
        "```sh\nrowel nothing | cat\n```",
        "```sh\nrowel serve --nothing\n```",
        "```sh\nccusage daily\n```",
        "```console\n$ rowel --version\nspur …\n```",
        "```toml\n[history]\nskpi = []\n```",
        "```toml\n# .rowel/config.toml\n[history]\n```",
        "```bash\nrowel --version\n```",
        "    rowel --version",
    ] {
        assert!(!passes(text), "{text}");
    }
}

#[test]
fn release_archive_installs_into_prefix_and_preserves_directory_modes() {
    let environment = environment::DocTestEnvironment::new();
    setup::add_release_archive(&environment);
    environment.run_successfully("mkdir -m 700 ~/.local ~/.local/share");
    environment.run_successfully("tar -xzf rowel-*.tar.gz -C ~/.local --strip-components 1");
    let share = environment.home.home.join(".local/share");
    assert_eq!(share.metadata().unwrap().mode() & 0o777, 0o700);
    for file in [
        "man/man1/rowel-history-analyze.1",
        "bash-completion/completions/rowel",
        "zsh/site-functions/_rowel",
        "fish/vendor_completions.d/rowel.fish",
        "doc/rowel/docs/setup.md",
    ] {
        assert!(
            fs::read_to_string(share.join(file))
                .expect(file)
                .contains("rowel"),
            "{file}"
        );
    }
}

#[test]
fn all_links_resolve_to_file_and_heading() {
    let create_anchor = |heading: &str| {
        let words = heading
            .trim_start_matches('#')
            .trim()
            .to_lowercase()
            .replace(' ', "-");
        words.replace(
            |character: char| !character.is_alphanumeric() && character != '-',
            "",
        )
    };
    for page in DocPage::load_all() {
        let links = page
            .text
            .split("](")
            .skip(1)
            .filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.contains("://")) {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let path = if file.is_empty() {
                page.get_path()
            } else {
                page.get_path().with_file_name(file)
            };
            let has_heading = || {
                let text = fs::read_to_string(&path).unwrap();
                text.lines()
                    .any(|line| line.starts_with('#') && create_anchor(line) == heading)
            };
            assert!(
                path.exists() && (heading.is_empty() || has_heading()),
                "{}: {link}",
                page.name
            );
        }
    }
}
