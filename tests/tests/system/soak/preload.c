/* A disk and a clock that fail on demand, for a broker that is started with this library in LD_PRELOAD.
 *
 * SOAK_DISK names a folder with the broker's `data`, the file `control`, and `undo`. Writes go to the real files, which
 * play the page cache. What it would take to undo them is kept in `undo` until they are synced, so that disk.rs can
 * work out what a power cut leaves. A removal counts as durable at once.
 *
 *   undo/file-INODE, undo/folder-INODE:  length of the records i64 | record*
 *   record:                              three i64 | bytes
 *     of a file:    offset, the file's old length, count of bytes | what was at the offset
 *     of a folder:  where the record begins, 0, count of bytes | the new path, and for a rename NUL and the old
 *   undo/kept-INODE-WHERE:               the file that this rename replaced
 */
#define _GNU_SOURCE
#undef _FORTIFY_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

enum mode { SOUND, FULL, FULL_EVEN_IN_PLACE, SYNCS_FAIL, SYNCS_HANG, SYNCS_LIE, FOLDER_SYNCS_FAIL };

static struct {
    _Atomic int64_t mode, clock_offset_ms;
    /* How many calls the mode has affected. */
    _Atomic int64_t hits;
    /* The offset of the last time that was read. */
    _Atomic int64_t clock_read_ms;
} *control;

static const char *disk;
static int undo_folder;
static int (*real_clock_gettime)(clockid_t, struct timespec *);
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void require(int holds, const char *what) {
    if (!holds) {
        perror(what);
        abort();
    }
}

__attribute__((constructor)) static void begin(void) {
    real_clock_gettime = dlsym(RTLD_NEXT, "clock_gettime");
    disk = getenv("SOAK_DISK");
    require(disk != NULL, "SOAK_DISK");
    int folder = openat(AT_FDCWD, disk, O_RDONLY | O_CLOEXEC);
    int file = openat(folder, "control", O_RDWR | O_CLOEXEC);
    undo_folder = openat(folder, "undo", O_RDONLY | O_CLOEXEC);
    void *shared = mmap(NULL, sizeof *control, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    require(undo_folder >= 0 && shared != MAP_FAILED, disk);
    control = shared;
    close(file);
    close(folder);
}

static int on_disk(const char *path) {
    return control && strncmp(path, disk, strlen(disk)) == 0;
}

static int is_file(int fd, struct stat *about) {
    return control && fd > STDERR_FILENO && fstat(fd, about) == 0 && S_ISREG(about->st_mode);
}

static int refuse(int cause) {
    control->hits++;
    errno = cause;
    return -1;
}

static void put(int fd, const void *bytes, int64_t count, int64_t offset) {
    require(syscall(SYS_pwrite64, fd, bytes, count, offset) == count, "the undo records");
}

/* Opens the records of a file or folder, and gives where they end. */
static int open_records(const struct stat *about, int64_t *end) {
    char name[64];
    snprintf(name, sizeof name, "%s-%ju", S_ISDIR(about->st_mode) ? "folder" : "file", (uintmax_t)about->st_ino);
    int fd = openat(undo_folder, name, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    require(fd >= 0, name);
    if (pread(fd, end, sizeof *end, 0) != sizeof *end)
        *end = 0;
    return fd;
}

/* The length is written last, so that a kill leaves no half of a record. It closes the records. */
static void add_record(int records, int64_t end, int64_t first, int64_t second, const void *bytes, int64_t count) {
    const int64_t head[] = {first, second, count};
    put(records, head, sizeof head, sizeof end + end);
    put(records, bytes, count, sizeof end + end + sizeof head);
    end += sizeof head + count;
    put(records, &end, sizeof end, 0);
    close(records);
}

static void forget(const struct stat *about) {
    int64_t end;
    int records = open_records(about, &end);
    end = 0;
    put(records, &end, sizeof end, 0);
    close(records);
}

/* Notes what the file has where up to `count` bytes are about to change. */
static void remember_bytes(int fd, const struct stat *about, int64_t offset, int64_t count) {
    int64_t end, there = about->st_size > offset ? about->st_size - offset : 0;
    count = count < there ? count : there;
    char *old = calloc(count + 1, 1);
    require(old && pread(fd, old, count, offset) == count, "the old bytes");
    int records = open_records(about, &end);
    add_record(records, end, offset, about->st_size, old, count);
    free(old);
}

static int stat_parent(const char *path, struct stat *about) {
    char parent[PATH_MAX];
    snprintf(parent, sizeof parent, "%.*s", (int)(strrchr(path, '/') - path), path);
    return stat(parent, about);
}

static void remember_creation(const char *path) {
    struct stat about, parent;
    int64_t end;
    require(stat(path, &about) == 0 && stat_parent(path, &parent) == 0, path);
    /* Its inode may have been another's. */
    forget(&about);
    int records = open_records(&parent, &end);
    add_record(records, end, end, 0, path, strlen(path));
}

/* Writes at `offset`, or else at the file's own position. */
static ssize_t write_file(int fd, const void *bytes, size_t count, const off64_t *offset) {
    struct stat about;
    ssize_t written;
    pthread_mutex_lock(&lock);
    require(fstat(fd, &about) == 0, "a file");
    int64_t at = offset ? *offset : (fcntl(fd, F_GETFL) & O_APPEND) ? about.st_size : lseek(fd, 0, SEEK_CUR);
    int64_t mode = control->mode;
    int full = mode == FULL_EVEN_IN_PLACE || (mode == FULL && at + (int64_t)count > about.st_size);
    /* What still fits the last block is written. */
    size_t room = (4096 - at % 4096) % 4096;
    if (full && room == 0) {
        written = refuse(ENOSPC);
    } else {
        count = full && room < count ? room : count;
        remember_bytes(fd, &about, at, count);
        written = offset ? syscall(SYS_pwrite64, fd, bytes, count, at) : syscall(SYS_write, fd, bytes, count);
    }
    pthread_mutex_unlock(&lock);
    return written;
}

ssize_t write(int fd, const void *bytes, size_t count) {
    struct stat about;
    return is_file(fd, &about) ? write_file(fd, bytes, count, NULL) : syscall(SYS_write, fd, bytes, count);
}

ssize_t pwrite64(int fd, const void *bytes, size_t count, off64_t offset) {
    struct stat about;
    return is_file(fd, &about) ? write_file(fd, bytes, count, &offset) : syscall(SYS_pwrite64, fd, bytes, count, offset);
}

ssize_t writev(int fd, const struct iovec *parts, int count) {
    struct stat about;
    if (!is_file(fd, &about))
        return syscall(SYS_writev, fd, parts, count);
    for (int part = 0; part < count; part++)
        if (parts[part].iov_len > 0)
            return write_file(fd, parts[part].iov_base, parts[part].iov_len, NULL);
    return 0;
}

int ftruncate64(int fd, off64_t length) {
    struct stat about;
    pthread_mutex_lock(&lock);
    if (is_file(fd, &about))
        remember_bytes(fd, &about, length, INT64_MAX);
    int outcome = syscall(SYS_ftruncate, fd, length);
    pthread_mutex_unlock(&lock);
    return outcome;
}

int open64(const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    mode_t mode = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    if (!on_disk(path) || (flags & O_ACCMODE) == O_RDONLY)
        return openat(AT_FDCWD, path, flags, mode);

    pthread_mutex_lock(&lock);
    int is_new = access(path, F_OK) != 0;
    /* The old bytes must be readable. */
    int fd = openat(AT_FDCWD, path, (flags & ~(O_ACCMODE | O_TRUNC)) | O_RDWR, mode);
    if (fd >= 0 && is_new)
        remember_creation(path);
    pthread_mutex_unlock(&lock);
    if (fd >= 0 && flags & O_TRUNC)
        require(ftruncate64(fd, 0) == 0, path);
    return fd;
}

int mkdir(const char *path, mode_t mode) {
    pthread_mutex_lock(&lock);
    int outcome = mkdirat(AT_FDCWD, path, mode);
    if (outcome == 0 && on_disk(path))
        remember_creation(path);
    pthread_mutex_unlock(&lock);
    return outcome;
}

int rename(const char *from, const char *to) {
    struct stat parent;
    if (!on_disk(to) || stat_parent(to, &parent) != 0)
        return renameat(AT_FDCWD, from, AT_FDCWD, to);

    char kept[64], paths[2 * PATH_MAX];
    int length = snprintf(paths, sizeof paths, "%s%c%s", to, 0, from);
    int64_t end;
    pthread_mutex_lock(&lock);
    int records = open_records(&parent, &end);
    snprintf(kept, sizeof kept, "kept-%ju-%jd", (uintmax_t)parent.st_ino, (intmax_t)end);
    unlinkat(undo_folder, kept, 0);
    require(linkat(AT_FDCWD, to, undo_folder, kept, 0) == 0 || errno == ENOENT, kept);
    int outcome = renameat(AT_FDCWD, from, AT_FDCWD, to);
    if (outcome == 0)
        add_record(records, end, end, 0, paths, length);
    else
        close(records);
    pthread_mutex_unlock(&lock);
    return outcome;
}

/* The machine itself keeps its power, so nothing is really synced. */
int fsync(int fd) {
    struct stat about;
    if (fstat(fd, &about) != 0)
        return -1;
    usleep(500);
    if (control->mode == SYNCS_HANG)
        control->hits++;
    while (control->mode == SYNCS_HANG)
        usleep(1000);
    if (control->mode == SYNCS_FAIL || (control->mode == FOLDER_SYNCS_FAIL && S_ISDIR(about.st_mode)))
        return refuse(EIO);
    if (control->mode != SYNCS_LIE) {
        pthread_mutex_lock(&lock);
        forget(&about);
        pthread_mutex_unlock(&lock);
    }
    return 0;
}

int fdatasync(int fd) {
    return fsync(fd);
}

int clock_gettime(clockid_t clock, struct timespec *now) {
    int outcome = real_clock_gettime ? real_clock_gettime(clock, now) : syscall(SYS_clock_gettime, clock, now);
    if (outcome == 0 && control && clock == CLOCK_REALTIME) {
        int64_t offset_ms = control->clock_offset_ms;
        int64_t nanoseconds = now->tv_sec * 1000000000 + now->tv_nsec + offset_ms * 1000000;
        control->clock_read_ms = offset_ms;
        now->tv_sec = nanoseconds / 1000000000;
        now->tv_nsec = nanoseconds % 1000000000;
    }
    return outcome;
}
