// Draws a picture, and sends it through the coders, the scaler and the formatter of Debian's libstb-dev.
#define STB_DS_IMPLEMENTATION
#define STB_DXT_IMPLEMENTATION
#define STB_IMAGE_IMPLEMENTATION
#define STB_IMAGE_RESIZE_IMPLEMENTATION
#define STB_IMAGE_WRITE_IMPLEMENTATION
#define STB_PERLIN_IMPLEMENTATION
#define STB_RECT_PACK_IMPLEMENTATION
#define STB_SPRINTF_IMPLEMENTATION

#include <stdio.h>
#include <string.h>
// Some of these lean on the two above.
#include <stb/stb_ds.h>
#include <stb/stb_dxt.h>
#include <stb/stb_image.h>
#include <stb/stb_image_resize.h>
#include <stb/stb_image_write.h>
#include <stb/stb_perlin.h>
#include <stb/stb_rect_pack.h>
#include <stb/stb_sprintf.h>

enum { kWidth = 37, kHeight = 29, kPixels = kWidth * kHeight };

static unsigned char picture[kPixels * 4];
static float bright[kPixels * 3];
static unsigned char coded[1 << 16];
static int coded_size;
static unsigned checksum;

static void add(const void* bytes, size_t size) {
  for (size_t index = 0; index < size; index++) {
    checksum = checksum * 31 + ((const unsigned char*)bytes)[index];
  }
}

static void keep(void* context, void* bytes, int size) {
  memcpy(coded + coded_size, bytes, size);
  coded_size += size;
}

static void decode(int channels) {
  int width = 0;
  int height = 0;
  int stored = 0;
  stbi_info_from_memory(coded, coded_size, &width, &height, &stored);
  unsigned char* pixels = stbi_load_from_memory(coded, coded_size, &width, &height, &stored, channels);
  add(pixels, (size_t)width * height * channels);
  stbi_image_free(pixels);
  coded_size = 0;
}

static void draw(void) {
  for (int index = 0; index < kPixels * 4; index++) {
    float height =
        stb_perlin_ridge_noise3((float)(index % 148) / 40, (float)index / 900, 0.5F, 2, 0.5F, 1, 3);
    picture[index] = index % 148 < 30 ? 7 : (unsigned char)(int)(height * 300);
    bright[index % (kPixels * 3)] = height;
  }
}

static void code_and_decode(int channels) {
  stbi_write_png_to_func(keep, NULL, kWidth, kHeight, channels, picture, 0);
  decode(5 - channels);
  stbi_write_bmp_to_func(keep, NULL, kWidth, kHeight, channels, picture);
  decode(channels);
  stbi_write_tga_to_func(keep, NULL, kWidth, kHeight, channels, picture);
  decode(channels % 4 + 1);
  stbi_write_jpg_to_func(keep, NULL, kWidth, kHeight, channels, picture, 80 + 4 * channels);
  decode(channels);
  stbi_write_hdr_to_func(keep, NULL, kWidth, kHeight, 3, bright);
  decode(channels);
}

static void scale(int channels) {
  static unsigned char scaled[64 * 64 * 4];
  stbir_resize_uint8(picture, kWidth, kHeight, 0, scaled, 50, 17, 0, channels);
  stbir_resize_uint8_srgb(picture, kWidth, kHeight, 0, scaled, 20, 44, 0, channels, channels - 1, 0);
  add(scaled, sizeof scaled);
  stb_compress_dxt_block(scaled, picture + 100 * channels, channels & 1, STB_DXT_HIGHQUAL);
  add(scaled, 16);
}

static void format(int number) {
  // The formatter's path depends on the alignment of these, which must be the same in every build.
  static _Alignas(8) const char pattern[] = "%d %-8s %08x %'d %5.2f %e %g %a %c %lld %+d %#o %%";
  static _Alignas(8) const char word[8] = "word";
  _Alignas(8) char text[400];
  stbsp_snprintf(text, sizeof text, pattern, number, word, number, number * 100000, number / 3.0,
                 number * 1e30, 1.0 / number, 0.1 * number, 'a' + number, -1234567890123LL * number,
                 number << 20, number);
  add(text, strlen(text));
}

static void pack(void) {
  stbrp_context context;
  stbrp_node nodes[64];
  stbrp_rect boxes[30];
  struct {
    int key;
    int value;
  }* areas = NULL;
  for (int index = 0; index < 30; index++) {
    boxes[index] = (stbrp_rect){.id = index, .w = 3 + index * 7 % 11, .h = 2 + index * 5 % 13};
  }
  stbrp_init_target(&context, 64, 40, nodes, 64);
  stbrp_pack_rects(&context, boxes, 30);
  for (int index = 0; index < 30; index++) {
    int place = boxes[index].x * 64 + boxes[index].y % 64;
    stbds_hmput(areas, place, index);
    place -= index % 2;
    if (index % 3 == 0) (void)stbds_hmdel(areas, place);
  }
  checksum += stbds_hmlen(areas);
  stbds_hmfree(areas);
}

int main(void) {
  draw();
  for (int channels = 1; channels <= 4; channels++) {
    code_and_decode(channels);
    scale(channels);
    format(channels);
  }
  pack();
  printf("%u\n", checksum);
}
