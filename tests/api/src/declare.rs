//! Turns declarations into code that compiles only while they are true.
//!
//! They read as Rust does, except that generics with bounds stand in square brackets, a `where`
//! clause stands in braces, and `self` is an ordinary parameter.

/// Declares inherent functions. Each becomes a function of that signature which calls the real one.
macro_rules! methods {
    ($(impl[$($generics:tt)*] $type:ty {$(
        $(const $($constness:lifetime)?)? fn $name:ident
        $(<$($lifetime:lifetime),* $(,)? $($parameter:ident),*>)?
        ($($argument:ident: $argument_type:ty),*) $(-> $output:ty)? $(where { $($bounds:tt)* })?;
    )*})*) => {$(
        const _: () = {
            struct Caller<X>(X);

            impl<$($generics)*> Caller<Box<$type>> {$(
                $(const $($constness)?)? fn $name $(<$($lifetime,)* $($parameter),*>)?
                ($($argument: $argument_type),*) $(-> $output)? $(where $($bounds)*)? {
                    <$type>::$name $(::<$($parameter),*>)? ($($argument),*)
                }
            )*}
        };
    )*};
}

/// Declares that a type implements traits, whenever its parameters meet the bounds.
macro_rules! traits {
    ($([$($generics:tt)*] $type:ty: $($trait:path),+;)*) => {$(
        const _: () = {
            fn check<$($generics)*>(value: Box<$type>) -> Box<impl $($trait +)+ ?Sized> {
                value
            }
        };
    )*};
}

/// Declares that two names mean one type.
macro_rules! same_types {
    ($([$($generics:tt)*] $name:ty = $type:ty;)*) => {$(
        const _: () = {
            fn check<$($generics)*>(value: *mut Box<$name>) -> *mut Box<$type> {
                value
            }
        };
    )*};
}

/// Declares that a guard may stand in for one with a shorter lifetime.
macro_rules! covariant {
    ($($guard:ident),*) => {$(
        const _: for<'a> fn($guard<'static, u8>, &'a ()) -> $guard<'a, u8> = |guard, _| guard;
    )*};
}
