//! The front end that runs inside the application's axum server.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::response::IntoResponse;
use axum::routing::any;
use http::{Method, header};
use spanlock_profiler::export::unrecorded;
use tokio::sync::oneshot;

use super::limits;
use super::live::AsyncLocks;
use super::message::{self, Request, Response, Status};
use super::routes::Routes;
use super::workers::Workers;

/// The work of `spanlock::axum_router`.
pub fn axum_router<S: Clone + Send + Sync + 'static>(async_locks: AsyncLocks) -> Router<S> {
    let routes = Arc::new(Routes {
        workers: Workers::default(),
        async_locks,
    });
    let handler = any(move |request: http::Request<Body>| {
        let routes = Arc::clone(&routes);
        async move {
            let mut answer = pin!(async { convert(answer(&routes, request).await) });
            poll_fn(|context| unrecorded(|| answer.as_mut().poll(context))).await
        }
    });
    [
        "/debug/",
        "/debug/pprof",
        "/debug/pprof/",
        "/debug/pprof/{*name}",
        "/debug/locks",
        "/debug/threads",
        "/debug/memory",
        "/metrics",
    ]
    .into_iter()
    .fold(Router::new(), |router, path| {
        router.route(path, handler.clone())
    })
}

/// When the client leaves, hyper drops this future, and the ticket with it.
async fn answer(routes: &Routes, request: http::Request<Body>) -> Response {
    let (head, body) = request.into_parts();
    let body = if head.method == Method::POST {
        // The other cause of an error is a client that has left, and reads no response.
        match to_bytes(body, limits::BODY_BYTES).await {
            Ok(body) => body,
            Err(_) => return Response::body_too_large(),
        }
    } else {
        Default::default()
    };
    let accept = head.headers.get(header::ACCEPT);
    let hosts = head.headers.get_all(header::HOST).into_iter();
    let authority = head.uri.authority().map(|authority| authority.as_str());
    let request = Request {
        method: head.method.as_str(),
        path: head.uri.path(),
        query: head.uri.query().unwrap_or_default(),
        host: message::host(authority, hosts.map(|value| value.as_bytes())),
        accept: accept.map_or(&[], |value| value.as_bytes()),
        body: &body,
    };
    let (reply, response) = oneshot::channel();
    match routes.start(&request, |response| drop(reply.send(response))) {
        Ok(_ticket) => response.await.unwrap_or_else(|_| {
            Response::error(Status::INTERNAL_SERVER_ERROR, "the worker stopped")
        }),
        Err(refusal) => refusal,
    }
}

fn convert(response: Response) -> axum::response::Response {
    let mut builder = http::Response::builder().status(response.status);
    for (name, value) in &response.headers {
        builder = builder.header(*name, value.as_ref());
    }
    builder
        .body(Body::from(response.body))
        .unwrap_or_else(|_| Status::INTERNAL_SERVER_ERROR.into_response())
}
