// Reads the current thread's credentials, limits and files out of the kernel's structures.
#pragma once

#include "capture/bpf/failure_copies.h"
#include "capture/bpf/syscall_reading.h"

enum { AT_FDCWD = -100, MNT_NOEXEC = 4, MOST_NAMES = 64, NAME_SIZE = 256, NAMES_SIZE = 2048 };

#define READ_INTO(destination, field) bpf_core_read(&(destination), sizeof(destination), &(field))

WEFT_INLINE void read_id_map(struct weft_id_map* map, struct uid_gid_map* from) {
  READ_INTO(map->count, from->nr_extents);
#pragma unroll
  for (int index = 0; index < WEFT_MOST_ID_RANGES; index++) {
    if (index >= map->count) break;
    READ_INTO(map->ranges[index].first, from->extent[index].lower_first);
    READ_INTO(map->ranges[index].count, from->extent[index].count);
  }
}

WEFT_INLINE void read_credentials(struct weft_scene* scene, const struct cred* cred) {
  struct weft_credentials* credentials = &scene->credentials;
  READ_INTO(credentials->effective_capabilities, cred->cap_effective);
  READ_INTO(credentials->permitted_capabilities, cred->cap_permitted);
  READ_INTO(credentials->uid, cred->uid);
  READ_INTO(credentials->euid, cred->euid);
  READ_INTO(credentials->fsuid, cred->fsuid);
  READ_INTO(credentials->gid, cred->gid);
  READ_INTO(credentials->fsgid, cred->fsgid);

  struct group_info* groups = BPF_CORE_READ(cred, group_info);
  __u64 count = credentials->group_count = BPF_CORE_READ(groups, ngroups);
  WEFT_PIN(count);
  if (count > WEFT_MOST_GROUPS) count = WEFT_MOST_GROUPS;
  bpf_core_read(credentials->groups, count * sizeof(__u32), &groups->gid);

  struct user_namespace* space = BPF_CORE_READ(cred, user_ns);
  READ_INTO(scene->user_namespace, space->ns.inum);
  read_id_map(&credentials->uid_map, &space->uid_map);
  read_id_map(&credentials->gid_map, &space->gid_map);
  // The first count is RLIMIT_NPROC's.
  struct ucounts* counts = BPF_CORE_READ(cred, ucounts);
  if (bpf_core_field_exists(counts->rlimit)) READ_INTO(scene->tasks_of_user, counts->rlimit);
}

WEFT_INLINE void read_task(struct weft_scene* scene) {
  struct task_struct* task = (struct task_struct*)bpf_get_current_task();
  read_credentials(scene, BPF_CORE_READ(task, cred));
  struct signal_struct* signal = BPF_CORE_READ(task, signal);
  READ_INTO(scene->limits, signal->rlim);
  struct mm_struct* memory = BPF_CORE_READ(task, mm);
  READ_INTO(scene->mapped_pages, memory->total_vm);
  READ_INTO(scene->data_pages, memory->data_vm);
  READ_INTO(scene->locked_pages, memory->locked_vm);
  READ_INTO(scene->mappings, memory->map_count);
  struct nsproxy* spaces = BPF_CORE_READ(task, nsproxy);
  scene->mount_namespace = BPF_CORE_READ(spaces, mnt_ns, ns.inum);
  scene->net_namespace = BPF_CORE_READ(spaces, net_ns, ns.inum);
  scene->pid_namespace = BPF_CORE_READ(spaces, pid_ns_for_children, ns.inum);
  if (bpf_core_field_exists(task->seccomp)) READ_INTO(scene->seccomp_mode, task->seccomp.mode);
}

// Not static, so that the verifier goes through it once. `address` is that of a `struct path`.
__noinline int weft_read_path(struct weft_report* report, __u64 slot, __u64 address) {
  if (!report || slot >= WEFT_FILE_SLOTS) return 0;
  const struct path* path = (const struct path*)address;
  struct dentry* dentry = BPF_CORE_READ(path, dentry);
  struct mount* mount = (void*)BPF_CORE_READ(path, mnt) -
                        __builtin_preserve_field_info(((struct mount*)0)->mnt, BPF_FIELD_BYTE_OFFSET);
  struct inode* inode = BPF_CORE_READ(dentry, d_inode);
  struct weft_file* file = &report->head.scene.files[slot];
  file->state = WEFT_FILE_OPEN;
  READ_INTO(file->inode, inode->i_ino);
  READ_INTO(file->size, inode->i_size);
  READ_INTO(file->mount, mount->mnt_id);
  file->mode = BPF_CORE_READ(inode, i_mode);
  file->is_removed = BPF_CORE_READ(inode, i_nlink) == 0;
  file->is_on_noexec_mount = (BPF_CORE_READ(mount, mnt.mnt_flags) & MNT_NOEXEC) != 0;

  // The size stays in the report, where the verifier does not follow its values.
  volatile __u16* size = &report->head.sizes[WEFT_FILE_NAMES + slot];
  __u8* room = weft_room(report);
  for (int step = 0; room && step < MOST_NAMES; step++) {
    if (dentry == BPF_CORE_READ(mount, mnt.mnt_root)) {
      struct mount* parent = BPF_CORE_READ(mount, mnt_parent);
      file->has_whole_name = parent == mount;
      if (parent == mount) break;
      dentry = BPF_CORE_READ(mount, mnt_mountpoint);
      mount = parent;
      continue;
    }
    __u64 offset = *size;
    WEFT_PIN(offset);
    if (offset > NAMES_SIZE) break;
    const long length =
        bpf_probe_read_kernel_str(room + offset, NAME_SIZE, BPF_CORE_READ(dentry, d_name.name));
    if (length <= 0) break;
    *size += length;
    // A socket, for one, is in no directory. Its name is its protocol's.
    struct dentry* parent = BPF_CORE_READ(dentry, d_parent);
    if (parent == dentry) break;
    dentry = parent;
  }
  weft_keep_part(report, WEFT_FILE_NAMES + slot, *size);
  return 0;
}

WEFT_INLINE void read_file(struct weft_report* report, __u64 slot, __u64 argument) {
  if (argument == WEFT_NO_ARGUMENT) return;
  struct task_struct* task = (struct task_struct*)bpf_get_current_task();
  WEFT_PIN(argument);
  const __u32 number = argument < WEFT_CALL_ARGUMENTS ? report->head.call.arguments[argument] : AT_FDCWD;
  if (number == AT_FDCWD) {
    struct fs_struct* directories = BPF_CORE_READ(task, fs);
    weft_read_path(report, slot, (__u64)&directories->pwd);
    return;
  }
  struct weft_file* facts = &report->head.scene.files[slot];
  struct fdtable* table = BPF_CORE_READ(task, files, fdt);
  struct file* file = 0;
  if (number < BPF_CORE_READ(table, max_fds)) {
    bpf_probe_read_kernel(&file, sizeof(void*), BPF_CORE_READ(table, fd) + number);
  }
  facts->state = WEFT_FILE_CLOSED;
  if (!file) return;
  READ_INTO(facts->open_flags, file->f_flags);
  READ_INTO(facts->position, file->f_pos);
  weft_read_path(report, slot, (__u64)&file->f_path);
}

WEFT_INLINE void read_scene(struct weft_report* report, const struct weft_failure_plan* plan) {
  read_task(&report->head.scene);
  read_file(report, WEFT_FIRST_FILE, plan->files[WEFT_FIRST_FILE]);
  read_file(report, WEFT_SECOND_FILE, plan->files[WEFT_SECOND_FILE]);
  struct task_struct* task = (struct task_struct*)bpf_get_current_task();
  struct fs_struct* directories = BPF_CORE_READ(task, fs);
  weft_read_path(report, WEFT_ROOT_FILE, (__u64)&directories->root);
}
