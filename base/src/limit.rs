//! The memory limit that the process lives under, and how much of it is left.

use crate::host::{self, Path};
use crate::settings::{self, MemoryLimit};

/// A limit, and what may still be taken before it is reached. Both are in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Room {
    /// The limit.
    pub limit: usize,
    /// The limit less what is in use. Cached files do not count as used, since the kernel can drop them.
    pub left: usize,
}

impl Room {
    /// Stands for no limit.
    pub const UNLIMITED: Self = Self {
        limit: usize::MAX,
        left: usize::MAX,
    };

    /// Whether there is a limit.
    pub const fn is_limited(self) -> bool {
        self.limit != usize::MAX
    }

    fn under(limit: usize, used: usize) -> Self {
        let left = limit.saturating_sub(used);
        Self { limit, left }
    }
}

/// Asks the kernel. This reads several files, unless the limit is turned off.
pub fn read() -> Room {
    read_again(Room::UNLIMITED)
}

/// The same, but what was known `before` stands while the process is out of descriptors, or in a `chroot`.
pub fn read_again(before: Room) -> Room {
    let mut root = Path::root();
    match settings::memory_limit() {
        MemoryLimit::Off => Room::UNLIMITED,
        MemoryLimit::Bytes(limit) => {
            let used = resident(&mut root).unwrap_or(before.limit.saturating_sub(before.left));
            Room::under(limit, used)
        }
        MemoryLimit::Auto => match of_cgroups(&mut root) {
            Some(room) => room,
            None if before.is_limited() && !can_open_two(&mut root) => before,
            None => Room::UNLIMITED,
        },
    }
}

/// As finding the cgroup does.
fn can_open_two(root: &mut Path) -> bool {
    let files = ["proc/self/cgroup", "proc/self/mountinfo"].map(|name| root.open(name));
    files.iter().all(Option::is_some)
}

fn resident(root: &mut Path) -> Option<usize> {
    Some(
        root.number("proc/self/status", "VmRSS:")?
            .saturating_mul(1024),
    )
}

/// What a version of cgroups calls things.
struct Version {
    file_system: &'static [u8],
    /// In the lists of controllers and of mount options. Version 2 has none.
    controller: &'static [u8],
    limits: &'static [&'static str],
    usage: &'static str,
    /// In `memory.stat`.
    cached_files: [&'static str; 2],
    /// There too: the least limit of all the ancestors, which a container cannot see.
    inherited_limit: Option<&'static str>,
}

/// Where both are mounted, the first has the memory controller if it has any.
const VERSIONS: [Version; 2] = [
    Version {
        file_system: b"cgroup",
        controller: b"memory",
        limits: &["memory.limit_in_bytes"],
        usage: "memory.usage_in_bytes",
        cached_files: ["total_inactive_file ", "total_active_file "],
        inherited_limit: Some("hierarchical_memory_limit "),
    },
    Version {
        file_system: b"cgroup2",
        controller: b"",
        limits: &["memory.max", "memory.high"],
        usage: "memory.current",
        cached_files: ["inactive_file ", "active_file "],
        inherited_limit: None,
    },
];

/// Version 1 says that there is no limit with a number near the largest.
const ENDLESS: u64 = 1 << 62;

/// The limit with the least left, of the process's cgroup and those above it.
fn of_cgroups(root: &mut Path) -> Option<Room> {
    let mut directory = *root;
    let (version, top) =
        (VERSIONS.iter()).find_map(|version| Some((version, version.locate(&mut directory)?)))?;
    let mut inherited =
        (version.inherited_limit).and_then(|key| directory.number("memory.stat", key));
    let mut tightest: Option<Room> = None;
    loop {
        let limits = (version.limits.iter()).filter_map(|name| directory.number(name, ""));
        let limit = limits.chain(inherited.take()).min();
        if let Some(limit) = limit.filter(|&limit| (limit as u64) < ENDLESS) {
            let used = (version.used(&mut directory)).or_else(|| resident(root));
            let used = used.unwrap_or(0);
            let rooms = tightest.into_iter().chain([Room::under(limit, used)]);
            tightest = rooms.min_by_key(|room| room.left);
        }
        if !directory.pop(top) {
            return tightest;
        }
    }
}

impl Version {
    /// Takes `directory` from the root to the process's cgroup, and returns its length at the mount point.
    fn locate(&self, directory: &mut Path) -> Option<usize> {
        directory.open("proc/self/cgroup")?.find(|line| {
            let mut fields = line.splitn(3, |&byte| byte == b':').skip(1);
            let (controllers, cgroup) = (fields.next()?, fields.next()?);
            // The latter is outside the process's namespace.
            if !self.is_among(controllers) || cgroup.starts_with(b"/..") {
                return None;
            }
            (directory.open("proc/self/mountinfo")?)
                .find(|line| self.enter(line, cgroup, directory))
        })
    }

    /// If a line of `mountinfo` is a mount that holds `cgroup`, adds the way there to `directory`, and
    /// returns its length at the mount point.
    fn enter(&self, line: &[u8], cgroup: &[u8], directory: &mut Path) -> Option<usize> {
        let mut fields = line.split(|&byte| byte == b' ');
        let (shown, point) = (fields.nth(3)?, fields.next()?);
        let mut fields = fields.skip_while(|field| field != b"-");
        let (file_system, options) = (fields.nth(1)?, fields.nth(1)?);
        let shown = shown.strip_suffix(b"/").unwrap_or(shown);
        let mut below = cgroup.strip_suffix(b"/").unwrap_or(cgroup).iter().copied();
        let holds = file_system == self.file_system
            && (self.controller.is_empty() || self.is_among(options))
            && unescaped(shown).all(|byte| below.next() == Some(byte))
            && below.clone().next().is_none_or(|byte| byte == b'/');
        holds.then(|| {
            directory.extend(unescaped(point));
            let top = directory.len();
            directory.extend(below);
            top
        })
    }

    fn is_among(&self, list: &[u8]) -> bool {
        (list.split(|&byte| byte == b',')).any(|name| name == self.controller)
    }

    fn used(&self, directory: &mut Path) -> Option<usize> {
        let mut used = directory.number(self.usage, "")?;
        directory.find("memory.stat", |line| {
            let cached = (self.cached_files.iter()).find_map(|key| host::number(line, key));
            used = used.saturating_sub(cached?);
            None::<()>
        });
        Some(used)
    }
}

/// `mountinfo` has a backslash and three octal digits for a space, a tab, a newline or a backslash.
fn unescaped(field: &[u8]) -> impl Iterator<Item = u8> {
    let mut bytes = field.iter().copied();
    std::iter::from_fn(move || match bytes.next()? {
        b'\\' => Some((bytes.by_ref().take(3)).fold(0, |code, digit| code << 3 | digit & 7)),
        byte => Some(byte),
    })
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    const V2: &str = "30 1 0:26 / /cg rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n";

    fn room(cgroup: &str, mounts: &str, files: &[(&str, &str)]) -> Option<(usize, usize)> {
        let overlay = format!("1 0 0:1 / / rw - overlay overlay {}\n", "x".repeat(5000));
        let proc = [
            ("proc/self/cgroup", cgroup),
            ("proc/self/mountinfo", &(overlay + mounts)),
            ("proc/self/status", "Name:\tx\nVmRSS:\t       2 kB\n"),
        ];
        let (_directory, mut root) = host::tests::tree(&[&proc, files].concat());
        of_cgroups(&mut root).map(|room| (room.limit, room.left))
    }

    #[test]
    fn the_limit_with_the_least_left_counts_and_cached_files_are_not_used() {
        let with_parent_using = |used| {
            let files = [
                ("cg/a/b/memory.max", "9000\n"),
                ("cg/a/b/memory.high", "8000\n"),
                ("cg/a/b/memory.current", "5000\n"),
                (
                    "cg/a/b/memory.stat",
                    "file 1\ninactive_file 700\nactive_file 300\n",
                ),
                ("cg/a/memory.max", "20000\n"),
                ("cg/a/memory.high", "max\n"),
                ("cg/a/memory.current", used),
                ("memory.max", "1\n"),
            ];
            room("0::/a/b\n", V2, &files)
        };
        assert_eq!(with_parent_using("6000\n"), Some((8000, 4000)));
        assert_eq!(with_parent_using("19000\n"), Some((20000, 1000)));
        assert_eq!(with_parent_using("21000\n"), Some((20000, 0)));
    }

    #[test]
    fn a_container_sees_its_own_cgroup_at_the_mount_point() {
        let files = [("cg/memory.max", "9000\n"), ("cg/memory.current", "1000")];
        assert_eq!(room("0::/\n", V2, &files), Some((9000, 8000)));
        let bound = V2.replace(" / ", r" /a\134x2db ");
        assert_eq!(room("0::/a\\x2db\n", &bound, &files), Some((9000, 8000)));
        assert_eq!(room("0::/a\\x2dbc\n", &bound, &files), None);
        assert_eq!(room("0::/../other\n", V2, &files), None);
    }

    #[test]
    fn version_one_is_found_beside_version_two_and_shows_hidden_ancestors() {
        let cgroups = "5:cpu,cpuacct:/x\n4:blkio,memory:/docker/1\n0::/\n";
        let mounts = V2.to_owned()
            + "31 1 0:27 / /cpu rw - cgroup cgroup rw,cpu,cpuacct\n"
            + "32 1 0:28 /docker/1 /my\\040memory rw - cgroup cgroup rw,blkio,memory\n";
        let endless = "9223372036854771712";
        let with = |own, inherited| {
            let stat = format!("hierarchical_memory_limit {inherited}\ntotal_active_file 500\n");
            let files = [
                ("my memory/memory.limit_in_bytes", own),
                ("my memory/memory.usage_in_bytes", "1500\n"),
                ("my memory/memory.stat", &stat),
            ];
            room(cgroups, &mounts, &files)
        };
        assert_eq!(with("4096\n", "4096"), Some((4096, 3096)));
        assert_eq!(with(endless, "8192"), Some((8192, 7192)));
        assert_eq!(with(endless, endless), None);
    }

    #[test]
    fn what_cannot_be_read_is_no_limit_or_the_processs_own_size() {
        for text in ["max\n", "", "-1\n", "lots"] {
            assert_eq!(room("0::/\n", V2, &[("cg/memory.max", text)]), None);
        }
        let limit = [("cg/memory.max", "9000\n")];
        assert_eq!(room("", V2, &limit), None);
        assert_eq!(room("0::/\n", "", &limit), None);
        assert_eq!(room("0::/\n", V2, &limit), Some((9000, 9000 - 2048)));
    }
}
