//! What every HTML page has around its content.

use crate::profile::Profile;
use crate::text::{attribute, escape};

/// Nothing is loaded from anywhere. The pages of the server, which have no script, forbid that too.
pub const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; img-src data:";

/// A whole page about `subject`, with links to each address under its label. Only `content` is markup.
pub fn document(title: &str, subject: &str, links: &[(String, &str)], content: &str) -> String {
    let style = include_str!("page.css");
    let [title, subject] = [title, subject].map(escape);
    let link = |(address, label): &(String, &str)| {
        format!("\n<a href=\"{}\">{}</a>", attribute(address), escape(label))
    };
    let links = String::from_iter(links.iter().map(link));
    format!(
        r#"<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{POLICY}; script-src 'unsafe-inline'">
<link rel="icon" href='data:,'>
<title>{title}: {subject}</title>
<style>{style}</style>
<nav><strong>{subject}</strong>{links}</nav>
<h1>{title}</h1>
{content}</html>
"#
    )
}

/// A heading, with a remark beside it.
pub fn heading(text: &str, remark: &str) -> String {
    format!(
        "<h2>{} <small>{}</small></h2>\n",
        escape(text),
        escape(remark)
    )
}

/// What a reader should know of a profile.
pub fn notes(profile: &Profile) -> String {
    String::from_iter(
        profile
            .notes
            .iter()
            .map(|note| format!("<p class=\"note\">{}\n", escape(note))),
    )
}
