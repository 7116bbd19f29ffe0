// Follows a copy of stb_image_write.h, and has it encode one small picture in each of its formats.
static void discard(void* context, void* data, int size) { *(long*)context += size + (data != 0); }

int main(void) {
  enum { SIDE = 5, COLOURS = 3 };
  unsigned char pixels[SIDE * SIDE * COLOURS];
  float light[SIDE * SIDE * COLOURS];
  for (int index = 0; index < SIDE * SIDE * COLOURS; index++) {
    pixels[index] = (unsigned char)(index * index / 7 % 5 * 60);
    light[index] = pixels[index] / 100.0F;
  }
  long size = 0;
  stbi_write_bmp_to_func(discard, &size, SIDE, SIDE, COLOURS, pixels);
  stbi_write_tga_to_func(discard, &size, SIDE, SIDE, COLOURS, pixels);
  stbi_write_hdr_to_func(discard, &size, SIDE, SIDE, COLOURS, light);
  stbi_write_jpg_to_func(discard, &size, SIDE, SIDE, COLOURS, pixels, 90);
  stbi_write_png_to_func(discard, &size, SIDE, SIDE, COLOURS, pixels, SIDE * COLOURS);
  return size == 0;
}
