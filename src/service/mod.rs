//! The live view and the routes.
