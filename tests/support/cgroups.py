"""Folders that imitate /proc/self and /sys/fs/cgroup."""


def imitate_cgroups(folder, groups, mounts, files):
    """Write them under `folder`, and return the stand-in for /proc/self.

    A mount is its folder, the group at its root, its file system and its options.
    """
    proc = folder / "proc"
    base = folder / "sys fs"
    proc.mkdir()
    (proc / "cgroup").write_text(groups + "\n")
    lines = ["22 1 8:1 / / rw,relatime shared:1 - ext4 /dev/sda1 rw"]
    for name, root, file_system, options in mounts:
        point = str(base / name).replace(" ", r"\040")
        lines.append(
            f"30 22 0:26 {root} {point} ro,nosuid master:4 - {file_system} cgroup {options}"
        )
    (proc / "mountinfo").write_text("\n".join(lines) + "\n")
    for name, content in files.items():
        (base / name).parent.mkdir(parents=True, exist_ok=True)
        (base / name).write_text(f"{content}\n")
    return proc
