/* Makes /dev/video* an emulated V4L2 device for whatever runs in this process, such as OpenCV.
 *
 * Load it with LD_PRELOAD. It only translates: the kernel's structures become a name and a few
 * numbers for the handler that `emulate` sets (see emulator.py), which answers 0 or an errno.
 * A device file is an anonymous file, so mmap and select on it need no help. */
#define _GNU_SOURCE
#undef _FORTIFY_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <linux/videodev2.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { MOST_FILES = 1024, MOST_BUFFERS = 10 };
const uint32_t buffer_spacing = 4 << 20;

typedef int Handler(const char *call, int file, uint32_t *numbers);
static Handler *handler;
static bool is_emulated[MOST_FILES];

void emulate(Handler *new_handler) { handler = new_handler; }

static bool is_ours(int file) { return file >= 0 && file < MOST_FILES && is_emulated[file]; }

static int as_result(int error) {
    if (error) errno = error;
    return error ? -1 : 0;
}

static int open_path(const char *path, int flags, mode_t mode) {
    uint32_t index;
    if (sscanf(path, "/dev/video%u", &index) != 1)
        return syscall(SYS_openat, AT_FDCWD, path, flags, mode);
    if (!handler) return as_result(ENOENT); /* never a real camera */
    int file = memfd_create(path, MFD_CLOEXEC);
    bool usable = file < MOST_FILES && !ftruncate(file, MOST_BUFFERS * buffer_spacing);
    int error = usable ? handler("open", file, &index) : ENOMEM;
    if (error) {
        close(file);
        return as_result(error);
    }
    is_emulated[file] = true;
    return file;
}

int open(const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    mode_t mode = va_arg(rest, mode_t);
    va_end(rest);
    return open_path(path, flags, mode);
}
int open64(const char *, int, ...) __attribute__((alias("open")));
int __open_2(const char *path, int flags) { return open_path(path, flags, 0); }
int __open64_2(const char *, int) __attribute__((alias("__open_2")));

int close(int file) {
    if (is_ours(file)) {
        is_emulated[file] = false;
        handler("close", file, NULL);
    }
    return syscall(SYS_close, file);
}

static int exchange_format(const char *call, int file, struct v4l2_pix_format *format) {
    uint32_t numbers[] = {format->pixelformat, format->width, format->height};
    int error = handler(call, file, numbers);
    *format = (struct v4l2_pix_format){
        .pixelformat = numbers[0], .width = numbers[1], .height = numbers[2],
        .bytesperline = 2 * numbers[1], .sizeimage = 2 * numbers[1] * numbers[2],
        .field = V4L2_FIELD_NONE,
    };
    return error;
}

static int exchange_period(const char *call, int file, struct v4l2_captureparm *stream) {
    uint32_t numbers[] = {stream->timeperframe.numerator, stream->timeperframe.denominator};
    int error = handler(call, file, numbers);
    stream->capability = V4L2_CAP_TIMEPERFRAME;
    stream->timeperframe = (struct v4l2_fract){numbers[0], numbers[1]};
    return error;
}

static int exchange_buffer(const char *call, int file, struct v4l2_buffer *buffer) {
    struct v4l2_pix_format format = {0};
    uint32_t numbers[] = {buffer->index, 0, 0};
    int error = exchange_format("get_format", file, &format);
    if (!error && call) error = handler(call, file, numbers);
    buffer->index = numbers[0];
    buffer->sequence = numbers[1];
    buffer->bytesused = numbers[2];
    buffer->length = format.sizeimage;
    buffer->m.offset = numbers[0] * buffer_spacing;
    buffer->flags = V4L2_BUF_FLAG_MAPPED | (error ? V4L2_BUF_FLAG_QUEUED : 0);
    if (numbers[2] && numbers[2] < format.sizeimage) buffer->flags |= V4L2_BUF_FLAG_ERROR;
    return error;
}

static int control(int file, uint32_t request, void *argument) {
    struct v4l2_format *format = argument;
    struct v4l2_streamparm *stream = argument;
    switch (request) {
    case VIDIOC_QUERYCAP: /* of the whole camera, so also on a node that has only metadata */
        *(struct v4l2_capability *)argument = (struct v4l2_capability){
            .driver = "uvcvideo", .capabilities = V4L2_CAP_VIDEO_CAPTURE | V4L2_CAP_STREAMING,
        };
        return 0;
    case VIDIOC_G_FMT: return exchange_format("get_format", file, &format->fmt.pix);
    case VIDIOC_S_FMT: return exchange_format("set_format", file, &format->fmt.pix);
    case VIDIOC_G_PARM: return exchange_period("get_period", file, &stream->parm.capture);
    case VIDIOC_S_PARM: return exchange_period("set_period", file, &stream->parm.capture);
    case VIDIOC_REQBUFS:
        if (((struct v4l2_requestbuffers *)argument)->count > MOST_BUFFERS) return ENOMEM;
        return handler("drop_buffers", file, NULL);
    case VIDIOC_QUERYBUF: return exchange_buffer(NULL, file, argument);
    case VIDIOC_QBUF: return exchange_buffer("queue", file, argument);
    case VIDIOC_DQBUF: return exchange_buffer("dequeue", file, argument);
    case VIDIOC_STREAMON: return 0;
    case VIDIOC_STREAMOFF: return handler("drop_buffers", file, NULL);
    default: return ENOTTY;
    }
}

int ioctl(int file, unsigned long request, ...) {
    va_list rest;
    va_start(rest, request);
    void *argument = va_arg(rest, void *);
    va_end(rest);
    if (is_ours(file)) return as_result(control(file, request, argument));
    return syscall(SYS_ioctl, file, request, argument);
}
