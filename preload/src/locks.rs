//! Exports the C functions through which the program's locks are seen.

use spanlock_base::settings;

#[allow(unused_macros, reason = "some targets have nothing to define")]
macro_rules! define {
    ($name:ident, [$($line:literal),*], $($operands:tt)*) => {
        #[unsafe(no_mangle)]
        #[unsafe(naked)]
        unsafe extern "C" fn $name() {
            std::arch::naked_asm!(".cfi_startproc", $($line,)* ".cfi_endproc", $($operands)*)
        }
    };
}

spanlock_sync::foreign_symbols!(define, start);

/// Called by a program that watches the locks itself, and passes its calls on to this library.
#[unsafe(no_mangle)]
extern "C" fn spanlock_preload_stand_down() {
    settings::set_all_locks(false);
}
