//! A layer under SQLite that blanks the unused middle of each page on its way to the database file.
//!
//! `secure_delete` overwrites a row where it lies. But when SQLite rearranges a page, it leaves old copies of rows in
//! the space that it no longer uses, and those would outlive a deletion. Only `VACUUM` removes them, and that stops
//! every turn for as long as it takes to rewrite the file.

use std::{
    ffi::{CStr, c_char, c_int, c_void},
    ops::Range,
    ptr, slice,
    sync::{LazyLock, OnceLock},
};

use libsqlite3_sys::{
    SQLITE_CANTOPEN, SQLITE_IOERR_WRITE, SQLITE_OK, SQLITE_OPEN_MAIN_DB, sqlite3_file, sqlite3_io_methods, sqlite3_vfs,
    sqlite3_vfs_find, sqlite3_vfs_register,
};

const NAME: &CStr = c"rejoin";

/// SQLite's own methods for a database file, and a copy of them that writes through [`write`].
static METHODS: OnceLock<(&sqlite3_io_methods, sqlite3_io_methods)> = OnceLock::new();

/// The name of SQLite's default file system with this layer on it.
pub fn file_system() -> Option<&'static str> {
    static IS_REGISTERED: LazyLock<bool> = LazyLock::new(|| {
        // SAFETY: the default is SQLite's own static, and the copy lives for ever.
        unsafe {
            let Some(default) = sqlite3_vfs_find(ptr::null()).as_ref() else { return false };
            let layered = sqlite3_vfs { zName: NAME.as_ptr(), pNext: ptr::null_mut(), xOpen: Some(open), ..*default };
            sqlite3_vfs_register(Box::leak(Box::new(layered)), 0) == SQLITE_OK
        }
    });
    NAME.to_str().ok().filter(|_| *IS_REGISTERED)
}

unsafe extern "C" fn open(
    _: *mut sqlite3_vfs,
    name: *const c_char,
    file: *mut sqlite3_file,
    flags: c_int,
    opened_flags: *mut c_int,
) -> c_int {
    // SAFETY: the arguments are SQLite's, and go on unchanged. A file's methods are one of its statics.
    unsafe {
        let default = sqlite3_vfs_find(ptr::null());
        let Some(open) = (*default).xOpen else { return SQLITE_CANTOPEN };
        let outcome = open(default, name, file, flags, opened_flags);
        if outcome == SQLITE_OK
            && flags & SQLITE_OPEN_MAIN_DB != 0
            && let Some(given) = (*file).pMethods.as_ref()
        {
            let (own, layered) = METHODS.get_or_init(|| (given, sqlite3_io_methods { xWrite: Some(write), ..*given }));
            if ptr::eq(*own, given) {
                (*file).pMethods = layered;
            }
        }
        outcome
    }
}

unsafe extern "C" fn write(file: *mut sqlite3_file, bytes: *const c_void, length: c_int, offset: i64) -> c_int {
    let own = METHODS.get().and_then(|(own, _)| own.xWrite.zip(own.xFileSize));
    let Some((write, measure)) = own else { return SQLITE_IOERR_WRITE };
    // SAFETY: SQLite gives `length` readable bytes, and what is written in their place is as long.
    unsafe {
        let (page, mut file_bytes) = (slice::from_raw_parts(bytes.cast::<u8>(), length as usize), 0);
        if let Some(unused) = unused_middle(page, offset)
            && measure(file, &mut file_bytes) == SQLITE_OK
            && is_surely_a_tree_page(page, file_bytes.max(offset))
        {
            let mut blanked = page.to_vec();
            blanked[unused].fill(0);
            return write(file, blanked.as_ptr().cast(), length, offset);
        }
        write(file, bytes, length, offset)
    }
}

/// Between a page's list of rows and the rows themselves, if anything is there. Section 1.6 of SQLite's file format
/// has the layout. The first page holds only the schema.
fn unused_middle(page: &[u8], offset: i64) -> Option<Range<usize>> {
    const INDEX_BRANCH: u8 = 2;
    const INDEX_LEAF: u8 = 10;
    const TABLE_LEAF: u8 = 13;
    if offset == 0 || page.len() < 512 || !page.len().is_power_of_two() || offset % page.len() as i64 != 0 {
        return None;
    }
    let number_at = |at: usize| usize::from(u16::from_be_bytes([page[at], page[at + 1]]));
    let (rows, rows_start) = (number_at(3), number_at(5));
    let header_bytes = match page[0] {
        // With `auto_vacuum`, a page of another kind can begin with 2, and then with zeros.
        INDEX_BRANCH if rows > 0 => 12,
        INDEX_LEAF | TABLE_LEAF => 8,
        _ => return None,
    };
    let unused = header_bytes + 2 * rows..rows_start;
    page.get(unused.clone())?.iter().any(|byte| *byte != 0).then_some(unused)
}

/// The rest of a long row, and the list of free pages, begin with the number of another page. So a page is neither if
/// its first bytes are far past the end of the file.
fn is_surely_a_tree_page(page: &[u8], file_bytes: i64) -> bool {
    i64::from(page[0]) << 24 > 2 * (file_bytes / page.len() as i64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_middle_of_a_tree_page_counts_as_unused() {
        let page = |start: &[u8]| [start, &[b'x'; 4096][start.len()..]].concat();
        let leaf = page(&[13, 0, 0, 0, 3, 15, 0, 0]);
        assert_eq!(unused_middle(&leaf, 4096), Some(14..3840));
        assert_eq!(unused_middle(&leaf, 0), None);
        let (overflow, pointer_map, damaged) = ([0, 0, 0, 9, 3, 15, 0], [2, 0, 0, 0, 0, 2, 0], [13, 0, 0, 0, 3, 99, 0]);
        for other in [overflow, pointer_map, damaged] {
            assert_eq!(unused_middle(&page(&other), 4096), None);
        }
        assert!(is_surely_a_tree_page(&leaf, 400 << 30) && !is_surely_a_tree_page(&leaf, 900 << 30));
    }
}
