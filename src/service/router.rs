//! The front end that runs inside the application's axum server.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::http::{self, Method, header};
use axum::response::IntoResponse;
use axum::routing::any;
use spanlock_profiler::export::unrecorded;
use tokio::sync::oneshot;

use super::limits;
use super::message::{Request, Response, Status};
use super::routes;
use super::workers::Workers;

/// The routes of [`serve`](crate::serve), to mount behind a service's own authentication.
///
/// It has `/debug/pprof/…`, `/debug/locks`, `/debug/memory` and `/metrics`, and its links are
/// relative, so it may be merged or nested. Nest it if the service has a `/metrics` already.
///
/// The work is done on threads of the router's own: it uses neither the executor nor its
/// blocking pool. Requests still arrive through the executor, so prefer `serve` for a view
/// that answers while the executor is stuck.
///
/// ```
/// let app: axum::Router = axum::Router::new().nest("/admin", spanlock::axum_router());
/// ```
pub fn axum_router<S: Clone + Send + Sync + 'static>() -> Router<S> {
    let workers = Arc::new(Workers::default());
    let handler = any(move |request: http::Request<Body>| {
        let workers = Arc::clone(&workers);
        async move {
            let mut answer = pin!(async { convert(answer(&workers, request).await) });
            poll_fn(|context| unrecorded(|| answer.as_mut().poll(context))).await
        }
    });
    [
        "/debug/pprof",
        "/debug/pprof/",
        "/debug/pprof/{*name}",
        "/debug/locks",
        "/debug/memory",
        "/metrics",
    ]
    .into_iter()
    .fold(Router::new(), |router, path| {
        router.route(path, handler.clone())
    })
}

/// When the client leaves, hyper drops this future, and the ticket with it.
async fn answer(workers: &Workers, request: http::Request<Body>) -> Response {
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
    let request = Request {
        method: head.method.as_str(),
        path: head.uri.path(),
        query: head.uri.query().unwrap_or_default(),
        accept: accept.map_or(&[], |value| value.as_bytes()),
        body: &body,
    };
    let (reply, response) = oneshot::channel();
    match routes::start(&request, workers, |response| drop(reply.send(response))) {
        Ok(_ticket) => response
            .await
            .unwrap_or_else(|_| Response::error(Status::InternalError, "the worker stopped")),
        Err(refusal) => refusal,
    }
}

fn convert(response: Response) -> axum::response::Response {
    let mut builder = http::Response::builder().status(response.status as u16);
    for (name, value) in &response.headers {
        builder = builder.header(*name, value.as_ref());
    }
    builder
        .body(Body::from(response.body))
        .unwrap_or_else(|_| http::StatusCode::INTERNAL_SERVER_ERROR.into_response())
}
