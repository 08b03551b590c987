//! Makes a huge allocation a crash. Pages that are never touched would not count against libFuzzer's limit.

use std::alloc::{GlobalAlloc, Layout, System};

const MOST_BYTES: usize = 512 << 20;

struct Capped;

#[global_allocator]
static ALLOCATOR: Capped = Capped;

// SAFETY: it is the system's allocator, and any allocator may refuse.
unsafe impl GlobalAlloc for Capped {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if layout.size() > MOST_BYTES { std::ptr::null_mut() } else { unsafe { System.alloc(layout) } }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        unsafe { System.dealloc(pointer, layout) }
    }
}
