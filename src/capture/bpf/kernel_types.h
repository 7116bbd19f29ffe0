// The fields of the kernel's types that these programs read. libbpf finds their places when it loads them.
#pragma once

#include <linux/types.h>

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct pt_regs {
  unsigned long di, si, dx, r10, r8, r9, bx, cx, bp, orig_ax;
};
struct linux_binprm {
  unsigned long p;
  const char* filename;
};

struct ns_common {
  unsigned int inum;
};
struct mnt_namespace {
  struct ns_common ns;
};
struct net {
  struct ns_common ns;
};
struct pid_namespace {
  struct ns_common ns;
};
struct nsproxy {
  struct mnt_namespace* mnt_ns;
  struct pid_namespace* pid_ns_for_children;
  struct net* net_ns;
};
struct uid_gid_extent {
  __u32 lower_first;
  __u32 count;
};
struct uid_gid_map {
  __u32 nr_extents;
  struct uid_gid_extent extent[5];
};
struct user_namespace {
  struct uid_gid_map uid_map;
  struct uid_gid_map gid_map;
  struct ns_common ns;
};

// Only the place of such a field is used.
struct opaque {
  char start;
};
struct group_info {
  int ngroups;
  struct opaque gid[1];
};
struct ucounts {
  struct opaque rlimit[1];
};
struct cred {
  struct opaque uid, gid, euid, fsuid, fsgid, cap_permitted, cap_effective;
  struct user_namespace* user_ns;
  struct ucounts* ucounts;
  struct group_info* group_info;
};

struct inode {
  unsigned short i_mode;
  unsigned long i_ino;
  unsigned int i_nlink;
  long long i_size;
};
struct qstr {
  const unsigned char* name;
};
struct dentry {
  struct dentry* d_parent;
  struct qstr d_name;
  struct inode* d_inode;
};
struct vfsmount {
  struct dentry* mnt_root;
  int mnt_flags;
};
struct mount {
  struct mount* mnt_parent;
  struct dentry* mnt_mountpoint;
  struct vfsmount mnt;
  int mnt_id;
};
struct path {
  struct vfsmount* mnt;
  struct dentry* dentry;
};
struct file {
  struct path f_path;
  unsigned int f_flags;
  long long f_pos;
};
struct fdtable {
  unsigned int max_fds;
  struct file** fd;
};
struct files_struct {
  struct fdtable* fdt;
};
struct fs_struct {
  struct path root, pwd;
};

struct mm_struct {
  int map_count;
  unsigned long total_vm, locked_vm, data_vm;
};
struct signal_struct {
  struct opaque rlim[1];
};
struct thread_info {
  __u32 status;
};
struct seccomp {
  int mode;
};
struct task_struct {
  struct thread_info thread_info;
  int pid;
  int tgid;
  struct mm_struct* mm;
  const struct cred* cred;
  struct fs_struct* fs;
  struct files_struct* files;
  struct nsproxy* nsproxy;
  struct signal_struct* signal;
  struct seccomp seccomp;
};
#pragma clang attribute pop
