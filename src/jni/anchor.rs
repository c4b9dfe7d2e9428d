//! The class through which any class loader finds this library, once one has loaded it.
//!
//! A JVM lets only one class loader load a file, and looks for native methods under their class's name, which a build
//! may have changed. So the library defines a class in the boot loader, which all can see and which keeps none alive:
//!
//! ```java
//! public class LoadedAeronConnector0 {
//!     public static String origin;
//!     public static native int abiVersion();
//!     public static native void bind(Class<?> nativeMethods);
//! }
//! ```
//!
//! Another build of the library in the same JVM takes the next number. Java's `Anchors` is the other half, and since
//! each meets other releases of the other, neither the name nor these members may change.

use jni_sys::{JNIEnv, jclass};
use std::ffi::{CStr, CString};
use std::ptr::null_mut;

const PUBLIC: u16 = 0x0001;
const STATIC: u16 = 0x0008;
const SUPER: u16 = 0x0020;
const NATIVE: u16 = 0x0100;
const TEXT_TAG: u8 = 1;
const CLASS_TAG: u8 = 7;
const JAVA_8: u16 = 52;

/// A name and a descriptor.
type Member = (&'static CStr, &'static CStr);

const ORIGIN: Member = (c"origin", c"Ljava/lang/String;");
pub const ABI_VERSION: Member = (c"abiVersion", c"()I");
pub const BIND: Member = (c"bind", c"(Ljava/lang/Class;)V");

/// The class in the format of chapter 4 of the JVM's specification. It has no code.
fn class_file(name: &CStr) -> Vec<u8> {
    let numbers = |numbers: &[u16]| Vec::from_iter(numbers.iter().flat_map(|number| number.to_be_bytes()));
    let text = |text: &CStr| [&[TEXT_TAG], &*numbers(&[text.count_bytes() as u16]), text.to_bytes()].concat();
    let class = |name_index| [vec![CLASS_TAG], numbers(&[name_index])].concat();
    // The other parts refer to these by their numbers, which begin at 1.
    let mut constants = vec![text(name), class(1), text(c"java/lang/Object"), class(3)];
    let (this_class, superclass, no_interfaces, no_attributes) = (2, 4, 0, 0);
    let mut declare = |flags, members: &[Member]| {
        let mut table = numbers(&[members.len() as u16]);
        for (name, descriptor) in members {
            constants.extend([text(name), text(descriptor)]);
            let last = constants.len() as u16;
            table.extend(numbers(&[flags, last - 1, last, no_attributes]));
        }
        table
    };
    let fields = declare(PUBLIC | STATIC, &[ORIGIN]);
    let methods = declare(PUBLIC | STATIC | NATIVE, &[ABI_VERSION, BIND]);
    [
        numbers(&[0xcafe, 0xbabe, 0, JAVA_8, constants.len() as u16 + 1]),
        constants.concat(),
        numbers(&[PUBLIC | SUPER, this_class, superclass, no_interfaces]),
        fields,
        methods,
        numbers(&[no_attributes]),
    ]
    .concat()
}

/// Defines the class with the first number that is free. Null, with an exception pending, if the JVM refuses.
///
/// # Safety
/// `env` is this thread's, with no exception pending.
pub unsafe fn define(env: *mut JNIEnv) -> jclass {
    const MOST_BUILDS: usize = 1000;
    for number in 0..MOST_BUILDS {
        let name = CString::new(format!("LoadedAeronConnector{number}")).unwrap_or_default();
        let file = class_file(&name);
        // SAFETY: the caller's promise, and the exception for a name that was taken is cleared before the next try.
        let class = unsafe {
            ((**env).v1_4.ExceptionClear)(env);
            ((**env).v1_4.DefineClass)(env, name.as_ptr(), null_mut(), file.as_ptr().cast(), file.len() as _)
        };
        if !class.is_null() {
            return class;
        }
    }
    null_mut()
}
