//! An HTTP client that holds the dashboard's cookie.

use rowel_testkit::TempHome;
use rowel_testkit::net::{ServeProcess, wait_until};
use ureq::http::{HeaderMap, Request};

use crate::shell::{ROWEL, RowelRunner};

pub const SETTINGS: &str = "# Written by hand.\n\
    [providers.one]\nprotocol = \"chat\"\nbase_url = \"http://127.0.0.1:9/v1\"\n\n\
    [fallback]\nchain = [\"one/large\"] # the default\n";

pub const CONFIRM_WORKFLOW: &str = "kind: state-machine\nname: release\ninitialState: ask\nterminalStates: [shipped, kept]\nstates:\n\
    - {id: ask, pause: true, onEnter: [{kind: hitl.confirm, options: {prompt: \"Ship it?\"}}]}\n- id: shipped\n- id: kept\n\
    transitions:\n- {from: ask, to: shipped, guard: {kind: shell, options: {command: 'test \"$__hitlAnswer\" = yes'}}}\n\
    - {from: ask, to: kept}\n";

pub const INPUT_WORKFLOW: &str = "kind: state-machine\nname: notes\ninitialState: ask\nterminalStates: [written]\nstates:\n\
    - {id: ask, pause: true, onEnter: [{kind: hitl.input, options: {prompt: \"Headline?\", var: headline}}]}\n\
    - {id: write, onEnter: [{kind: shell, options: {command: 'printf %s ${vars.headline} > headline'}}]}\n- id: written\n\
    transitions:\n- {from: ask, to: write}\n- {from: write, to: written}\n";

/// Runs `workflow` until it pauses on its question.
pub fn run_workflow_until_paused(home: &TempHome, workflow: &str) {
    std::fs::write(home.project.join("flow.yaml"), workflow).unwrap();
    let run = home.run_rowel("workflow run flow.yaml");
    assert_eq!(run.code, Some(4), "{run}");
}

pub fn build_http_agent() -> ureq::Agent {
    ureq::Agent::config_builder()
        .http_status_as_error(false)
        .max_redirects(0)
        .proxy(None)
        .build()
        .into()
}

/// Returns the text after the first tag of `html`, with tags replaced by single spaces.
pub fn strip_tags(html: &str) -> String {
    let between_tags = html
        .split('<')
        .filter_map(|part| Some(part.split_once('>')?.1));
    between_tags
        .flat_map(str::split_whitespace)
        .collect::<Vec<_>>()
        .join(" ")
}

pub struct HttpResponse {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: String,
}

pub struct DashboardClient {
    pub serve: ServeProcess,
    pub origin: String,
    /// The URL that the login redirects to.
    pub base_url: String,
    pub cookie: String,
}

impl DashboardClient {
    /// Starts a server, logs in and waits for the first import.
    pub fn start(home: &TempHome) -> Self {
        Self::start_with_variables(home, &[])
    }

    pub fn start_with_variables(home: &TempHome, variables: &[(&str, &str)]) -> Self {
        let serve = ServeProcess::start(ROWEL, home, variables);
        let login_response = build_http_agent().get(&serve.login_url).call().unwrap();
        let cookie = login_response.headers()["set-cookie"]
            .to_str()
            .unwrap()
            .split(';')
            .next()
            .unwrap()
            .to_owned();
        let origin = format!("http://{}", serve.address);
        let base_url = format!(
            "{origin}{}",
            login_response.headers()["location"].to_str().unwrap()
        );
        let client = Self {
            origin,
            base_url,
            serve,
            cookie,
        };
        wait_until("the logs are read", || {
            !client.get("/").body.contains("Reading your agents")
        });
        client
    }

    /// `path` is relative to `base_url`, with or without a leading slash.
    pub fn send_request(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: &str,
    ) -> HttpResponse {
        let url = format!("{}{}", self.base_url, path.trim_start_matches('/'));
        let request = Request::builder().method(method).uri(url);
        let request = headers.iter().fold(request, |request, (name, value)| {
            request.header(*name, *value)
        });
        let (head, mut body) = build_http_agent()
            .run(request.body(body).unwrap())
            .unwrap()
            .into_parts();
        HttpResponse {
            status: head.status.as_u16(),
            headers: head.headers,
            body: body.read_to_string().unwrap(),
        }
    }

    pub fn get(&self, path: &str) -> HttpResponse {
        self.send_request("GET", path, &[("cookie", &self.cookie)], "")
    }

    /// Returns a page's text, with tags replaced by single spaces.
    pub fn get_text(&self, path: &str) -> String {
        strip_tags(&self.get(path).body)
    }

    /// Returns the URL-encoded hidden fields of the form at `path` whose HTML contains `marker`.
    #[track_caller]
    pub fn load_form(&self, path: &str, marker: &str) -> String {
        let body = self.get(path).body;
        let mut forms = body
            .split("<form ")
            .filter_map(|rest| rest.split_once("</form>"));
        let Some((form, _)) = forms.find(|(form, _)| form.contains(marker)) else {
            panic!("no form contains {marker}: {body}");
        };
        let fields = form
            .split("<input type=\"hidden\" name=\"")
            .skip(1)
            .map(|rest| {
                let (name, rest) = rest.split_once("\" value=\"").unwrap();
                let value = rest.split('"').next().unwrap().bytes();
                format!(
                    "{name}={}",
                    String::from_iter(value.map(|byte| format!("%{byte:02x}")))
                )
            });
        fields.collect::<Vec<_>>().join("&")
    }

    /// Posts the form at `path` that contains `marker`, with the URL-encoded `input`.
    #[track_caller]
    pub fn submit_form(&self, path: &str, marker: &str, input: &str) -> HttpResponse {
        self.post(path, &format!("{}&{input}", self.load_form(path, marker)))
    }

    /// Returns the text of the page that an accepted form at `path` redirects to.
    #[track_caller]
    pub fn get_result_text(&self, path: &str, response: &HttpResponse) -> String {
        assert_eq!(response.status, 303, "{}", response.body);
        let query = response.headers["location"].to_str().unwrap();
        self.get_text(&format!("{}{query}", path.split('?').next().unwrap()))
    }

    pub fn post(&self, path: &str, form: &str) -> HttpResponse {
        self.send_request(
            "POST",
            path,
            &[("cookie", &self.cookie), ("origin", &self.origin)],
            form,
        )
    }
}
