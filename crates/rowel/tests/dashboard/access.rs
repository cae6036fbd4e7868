use std::fs;

use rowel_testkit::TempHome;
use rowel_testkit::net::TOKEN;

use crate::http_client::{DashboardClient, SETTINGS, build_http_agent};

#[test]
fn rejects_gateway_token_and_wrong_key() {
    let home = TempHome::new();
    let client = DashboardClient::start(&home);
    let (bearer, forged) = (format!("Bearer {TOKEN}"), format!("{}0", client.cookie));
    for path in [
        "/",
        "/plan",
        "/live",
        "/login",
        "/login?key=",
        &format!("/login?key={TOKEN}"),
    ] {
        for headers in [
            &[][..],
            &[("authorization", &*bearer)],
            &[("cookie", &*forged)],
        ] {
            assert_eq!(
                client.send_request("GET", path, headers, "").status,
                401,
                "{path} {headers:?}"
            );
        }
    }
    let page = client.get("/");
    assert_eq!(page.status, 200);
    assert!(
        page.headers["content-security-policy"]
            .to_str()
            .unwrap()
            .starts_with("default-src 'none';")
    );
}

#[test]
fn cookie_is_scoped_to_secret_base_path() {
    let home = TempHome::new();
    let client = DashboardClient::start(&home);
    let base_path = client.base_url.strip_prefix(&client.origin).unwrap();
    assert_eq!(base_path.len(), "//".len() + 32);
    let login_response = build_http_agent()
        .get(&client.serve.login_url)
        .call()
        .unwrap();
    assert!(
        login_response.headers()["set-cookie"]
            .to_str()
            .unwrap()
            .contains(&format!("; Path={base_path};"))
    );
    assert_eq!(client.get("/").headers["referrer-policy"], "same-origin");
    for path in [
        "/",
        "/sessions",
        "/live",
        "/login",
        "/other/sessions",
        "/v1/models",
        "/metrics",
    ] {
        let url = format!("{}{path}", client.origin);
        let mut response = build_http_agent()
            .get(url)
            .header("cookie", &client.cookie)
            .call()
            .unwrap();
        let text = format!("{:?}", response.headers().clone())
            + &response.body_mut().read_to_string().unwrap();
        assert!(
            response.status() == 401 && !text.contains(base_path.trim_matches('/')),
            "{path}"
        );
    }
}

#[test]
fn write_requires_cookie_and_same_origin_post() {
    let home = TempHome::new();
    let settings = home.write_settings(SETTINGS);
    let client = DashboardClient::start(&home);
    let form = &(client.load_form("/routes", "the default chain\">Save") + "&chain=one/small");
    let cookie = ("cookie", &*client.cookie);
    assert_eq!(
        client
            .send_request("POST", "/routes", &[cookie], form)
            .status,
        403
    );
    assert_eq!(
        client
            .send_request(
                "POST",
                "/routes",
                &[cookie, ("origin", "http://localhost:1")],
                form
            )
            .status,
        403
    );
    assert_eq!(
        client
            .send_request("POST", "/routes", &[("origin", &client.origin)], form)
            .status,
        401
    );
    assert_eq!(client.get(&format!("/routes?{form}")).status, 200);
    assert_eq!(fs::read_to_string(&settings).unwrap(), SETTINGS);

    assert_eq!(client.post("/routes", form).status, 303);
    assert_eq!(
        fs::read_to_string(&settings).unwrap(),
        SETTINGS.replace("large", "small")
    );
}

#[test]
fn open_event_stream_does_not_block_shutdown() {
    let home = TempHome::new();
    let mut client = DashboardClient::start(&home);
    let events = build_http_agent()
        .get(format!("{}live", client.base_url))
        .header("cookie", &client.cookie)
        .call()
        .unwrap();
    assert_eq!(events.status(), 200);
    client.serve.shut_down();
    assert!(
        !client
            .serve
            .read_log()
            .contains("stopped with requests in flight")
    );
}

#[test]
fn rejects_unknown_path_unsupported_method_and_oversized_form() {
    let home = TempHome::new();
    let client = DashboardClient::start(&home);
    let cookie = [("cookie", &*client.cookie)];
    for (method, path, expected) in [
        ("GET", "/absent", 404),
        ("GET", "/nested/plan", 401),
        ("GET", "/nested/style.css", 200),
        ("GET", "/login", 400),
        ("POST", "/style.css", 404),
        ("PUT", "/plan", 403),
    ] {
        let response = client.send_request(method, path, &cookie, "");
        assert_eq!(response.status, expected, "{method} {path}");
        assert_eq!(
            response.headers["cache-control"], "no-store",
            "{method} {path}"
        );
    }
    assert_eq!(client.post("/plan", "").status, 400);
    assert_eq!(
        client.post("/routes", &"x".repeat((64 << 10) + 1)).status,
        413
    );
}
