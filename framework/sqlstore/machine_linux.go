package sqlstore

import (
	"io/fs"

	"golang.org/x/sys/unix"
)

// sharedFileSystems has the network, cluster and virtual machine file systems, by the numbers that statfs gives.
var sharedFileSystems = map[uint32]string{
	unix.NFS_SUPER_MAGIC:   "NFS",
	unix.SMB_SUPER_MAGIC:   "SMB",
	unix.SMB2_SUPER_MAGIC:  "SMB",
	unix.CIFS_SUPER_MAGIC:  "SMB",
	unix.AFS_SUPER_MAGIC:   "AFS",
	unix.AFS_FS_MAGIC:      "AFS",
	unix.CODA_SUPER_MAGIC:  "Coda",
	unix.CEPH_SUPER_MAGIC:  "CephFS",
	unix.OCFS2_SUPER_MAGIC: "OCFS2",
	unix.V9FS_MAGIC:        "9P",
	unix.FUSE_SUPER_MAGIC:  "FUSE", // as are sshfs, GlusterFS, virtiofs and mounted buckets
	0x0bd00bd0:             "Lustre",
	0x47504653:             "GPFS",
	0x19830326:             "BeeGFS",
	0x01161970:             "GFS2",
	0xaad7aaea:             "PanFS",
	0x786f4256:             "VirtualBox",
	0xbacbacbc:             "VMware",
	0x7c7c6673:             "Parallels",
}

func isShared(dir string) (bool, error) {
	var info unix.Statfs_t
	if err := unix.Statfs(dir, &info); err != nil {
		return false, &fs.PathError{Op: "statfs", Path: dir, Err: err}
	}
	_, shared := sharedFileSystems[uint32(info.Type)]
	return shared, nil
}
