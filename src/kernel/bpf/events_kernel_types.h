// The few members of the kernel's types that events.bpf.c reads. Their places are found when it is loaded.
#pragma once

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct thread_info {
  unsigned long syscall_work;
  unsigned status;
};

struct thread_struct {
  unsigned long fsbase;
  unsigned long gsbase;
};

typedef struct {
  void* vdso;
} mm_context_t;

struct mm_struct {
  mm_context_t context;
};

struct task_struct {
  struct thread_info thread_info;
  unsigned __state;
  void* stack;
  unsigned flags;
  struct mm_struct* mm;
  int pid;
  int tgid;
  struct task_struct* parent;
  struct task_struct* real_parent;
  int pagefault_disabled;
  struct thread_struct thread;
};

struct pt_regs {
  unsigned long orig_ax;
  unsigned long ip;
};

struct irqaction {
  const char* name;
};

struct hrtimer {
  void* function;
};

struct timer_list {
  void* function;
};

struct block_device {
  unsigned bd_dev;
};

struct bvec_iter {
  unsigned long long bi_sector;
  unsigned bi_size;
};

struct bio {
  struct bio* bi_next;
  struct block_device* bi_bdev;
  unsigned bi_opf;
  unsigned char bi_status;
  struct bvec_iter bi_iter;
};

struct request {
  struct bio* bio;
};

#pragma clang attribute pop

enum {
  TASK_INTERRUPTIBLE = 1,
  TASK_UNINTERRUPTIBLE = 2,
  TASK_STOPPED = 4,
  TASK_TRACED = 8,
  TASK_DEAD = 0x80
};
enum { PF_EXITING = 4, PF_IO_WORKER = 0x10, PF_KTHREAD = 0x200000 };
enum { SYSCALL_WORK_SYSCALL_TRACE = 4, TS_COMPAT = 2 };
enum { X86_PF_WRITE = 2, X86_PF_INSTR = 0x10 };
enum { MINOR_BITS = 20 };
