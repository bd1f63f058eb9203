//! libc's own pthread functions, which ours hide.

use std::ffi::c_int;

/// Each takes up to four integers or pointers, in registers, and ignores the rest.
pub(super) type Arguments = [usize; 4];
type Function = unsafe extern "C-unwind" fn(usize, usize, usize, usize) -> c_int;

#[cfg(not(target_feature = "crt-static"))]
pub(super) use dynamic::*;
#[cfg(target_feature = "crt-static")]
pub(super) use linked::*;

#[cfg(not(target_feature = "crt-static"))]
mod dynamic {
    use super::{Arguments, Function, c_int};
    use spanlock_base::errno;
    use std::ffi::{CStr, c_void};
    use std::ptr::null_mut;
    use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

    pub(in crate::foreign) struct Next {
        function: AtomicPtr<c_void>,
        name: &'static CStr,
    }

    // Other libraries' constructors run before ours, and may lock. `dlsym` may then allocate, before glibc
    // 2.34, and the program's allocator may lock in turn. So these two start as libc's other names for them.
    #[cfg(target_env = "gnu")]
    unsafe extern "C" {
        #[cfg_attr(target_arch = "x86_64", link_name = "__pthread_mutex_lock@GLIBC_2.2.5")]
        #[cfg_attr(target_arch = "aarch64", link_name = "__pthread_mutex_lock@GLIBC_2.17")]
        fn first_lock();
        #[cfg_attr(
            target_arch = "x86_64",
            link_name = "__pthread_mutex_unlock@GLIBC_2.2.5"
        )]
        #[cfg_attr(
            target_arch = "aarch64",
            link_name = "__pthread_mutex_unlock@GLIBC_2.17"
        )]
        fn first_unlock();
    }

    macro_rules! functions {
        ($($(#[$cfg:meta])* $item:ident = $name:literal $(or $first:ident)?;)*) => {
            $($(#[$cfg])* pub(in crate::foreign) static $item: Next = Next {
                function: AtomicPtr::new(functions!(@ $($first)?)),
                name: $name,
            };)*

            /// So that no later lock operation has to ask the loader.
            pub(in crate::foreign) fn find_all() {
                $($(#[$cfg])* $item.find();)*
            }
        };
        (@) => { null_mut() };
        (@ $first:ident) => { cfg_select! { target_env = "gnu" => $first as *mut c_void, _ => null_mut() } };
    }

    functions! {
        MUTEX_LOCK = c"pthread_mutex_lock" or first_lock;
        MUTEX_UNLOCK = c"pthread_mutex_unlock" or first_unlock;
        MUTEX_TIMEDLOCK = c"pthread_mutex_timedlock";
        RWLOCK_RDLOCK = c"pthread_rwlock_rdlock";
        RWLOCK_WRLOCK = c"pthread_rwlock_wrlock";
        RWLOCK_UNLOCK = c"pthread_rwlock_unlock";
        RWLOCK_TIMEDRDLOCK = c"pthread_rwlock_timedrdlock";
        RWLOCK_TIMEDWRLOCK = c"pthread_rwlock_timedwrlock";
        COND_WAIT = c"pthread_cond_wait";
        COND_TIMEDWAIT = c"pthread_cond_timedwait";
        #[cfg(target_env = "gnu")] MUTEX_CLOCKLOCK = c"pthread_mutex_clocklock";
        #[cfg(target_env = "gnu")] RWLOCK_CLOCKRDLOCK = c"pthread_rwlock_clockrdlock";
        #[cfg(target_env = "gnu")] RWLOCK_CLOCKWRLOCK = c"pthread_rwlock_clockwrlock";
        #[cfg(target_env = "gnu")] COND_CLOCKWAIT = c"pthread_cond_clockwait";
        #[cfg(all(target_env = "gnu", target_arch = "x86_64"))] COND_INIT = c"pthread_cond_init";
        #[cfg(all(target_env = "gnu", target_arch = "x86_64"))] COND_DESTROY = c"pthread_cond_destroy";
        #[cfg(all(target_env = "gnu", target_arch = "x86_64"))] COND_SIGNAL = c"pthread_cond_signal";
        #[cfg(all(target_env = "gnu", target_arch = "x86_64"))] COND_BROADCAST = c"pthread_cond_broadcast";
    }

    impl Next {
        /// # Safety
        /// That of the function.
        #[inline(always)]
        pub(in crate::foreign) unsafe fn call(&self, [a, b, c, d]: Arguments) -> c_int {
            let function = self.function.load(Relaxed);
            // SAFETY: it is null or the function, and the caller's promise.
            unsafe {
                match std::mem::transmute::<*mut c_void, Option<Function>>(function) {
                    Some(function) => function(a, b, c, d),
                    None => Self::find_and_call(a, b, c, d, self),
                }
            }
        }

        #[cold]
        #[inline(never)]
        unsafe extern "C-unwind" fn find_and_call(
            a: usize,
            b: usize,
            c: usize,
            d: usize,
            next: &Self,
        ) -> c_int {
            next.find();
            // SAFETY: the promise of `call`.
            unsafe { next.call([a, b, c, d]) }
        }

        fn find(&self) {
            extern "C-unwind" fn missing() -> c_int {
                libc::ENOSYS
            }
            let function = errno::keep(|| look_up(self.name));
            let found = (!function.is_null()).then_some(function);
            (self.function).store(found.unwrap_or(missing as *mut c_void), Relaxed);
        }
    }

    fn look_up(name: &CStr) -> *mut c_void {
        // A library that comes after libc has nothing next, and then the first definition is not its own.
        let is_last = symbol(libc::RTLD_NEXT, c"pthread_mutex_trylock").is_null();
        let scope = if is_last {
            libc::RTLD_DEFAULT
        } else {
            libc::RTLD_NEXT
        };
        let first = symbol(scope, name);
        // These have an older version too, which `dlsym` prefers before glibc 2.36. `dlvsym` alone would
        // pass by another library's wrapper.
        #[cfg(all(target_env = "gnu", target_arch = "x86_64"))]
        if name.to_bytes().starts_with(b"pthread_cond_") {
            // SAFETY: the names are C strings.
            let find =
                |version: &CStr| unsafe { libc::dlvsym(scope, name.as_ptr(), version.as_ptr()) };
            let [old, new] = [c"GLIBC_2.2.5", c"GLIBC_2.3.2"].map(find);
            // SAFETY: as in `symbol`.
            unsafe { libc::dlerror() };
            if first == old && !new.is_null() {
                return new;
            }
        }
        first
    }

    fn symbol(scope: *mut c_void, name: &CStr) -> *mut c_void {
        // SAFETY: the name is a C string. The program must not find an error of ours in `dlerror`.
        unsafe {
            let function = libc::dlsym(scope, name.as_ptr());
            libc::dlerror();
            function
        }
    }

    /// Whether the clock is in another file than a function of libc's that nobody has reason to replace.
    pub(in crate::foreign) fn clock_is_replaced() -> bool {
        // SAFETY: `Dl_info` is plain data, which `dladdr` fills in for any address.
        let file_of = |name| unsafe {
            let mut info: libc::Dl_info = std::mem::zeroed();
            libc::dladdr(symbol(libc::RTLD_DEFAULT, name), &mut info);
            info.dli_fbase
        };
        errno::keep(|| file_of(c"clock_gettime") != file_of(c"ffsll"))
    }

    pub(in crate::foreign) fn stand_down_preload() {
        let function = symbol(libc::RTLD_NEXT, c"spanlock_preload_stand_down");
        // SAFETY: it is null or the preload's function, which takes nothing.
        let function =
            unsafe { std::mem::transmute::<*mut c_void, Option<extern "C" fn()>>(function) };
        function.inspect(|function| function());
    }
}

/// The public names are weak in libc's archive, and each function has a second one.
#[cfg(target_feature = "crt-static")]
mod linked {
    use super::{Arguments, Function, c_int};

    pub(in crate::foreign) struct Next(Function);

    macro_rules! functions {
        ($($item:ident = $name:ident;)*) => {$(
            unsafe extern "C-unwind" {
                fn $name(a: usize, b: usize, c: usize, d: usize) -> c_int;
            }
            pub(in crate::foreign) const $item: Next = Next($name);
        )*};
    }

    functions! {
        MUTEX_LOCK = __pthread_mutex_lock;
        MUTEX_UNLOCK = __pthread_mutex_unlock;
        MUTEX_TIMEDLOCK = __pthread_mutex_timedlock;
        RWLOCK_RDLOCK = __pthread_rwlock_rdlock;
        RWLOCK_WRLOCK = __pthread_rwlock_wrlock;
        RWLOCK_UNLOCK = __pthread_rwlock_unlock;
        COND_TIMEDWAIT = __pthread_cond_timedwait;
    }

    #[cfg(target_env = "gnu")]
    functions! {
        COND_WAIT = __pthread_cond_wait;
    }

    /// musl's has no second name, and is the timed one without a deadline.
    #[cfg(target_env = "musl")]
    pub(in crate::foreign) const COND_WAIT: Next = {
        unsafe extern "C-unwind" fn wait(
            condition: usize,
            mutex: usize,
            _: usize,
            _: usize,
        ) -> c_int {
            // SAFETY: the caller's promise.
            unsafe { __pthread_cond_timedwait(condition, mutex, 0, 0) }
        }
        Next(wait)
    };

    impl Next {
        /// # Safety
        /// That of the function.
        #[inline(always)]
        pub(in crate::foreign) unsafe fn call(&self, [a, b, c, d]: Arguments) -> c_int {
            // SAFETY: the caller's promise.
            unsafe { self.0(a, b, c, d) }
        }
    }

    pub(in crate::foreign) fn find_all() {}

    pub(in crate::foreign) fn clock_is_replaced() -> bool {
        false
    }

    pub(in crate::foreign) fn stand_down_preload() {}
}
