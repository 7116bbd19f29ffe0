static int quotes = 70;

int tariff(int zone, const char* service) {
  quotes++;
  return 10 * zone + (service[0] == 'e') + (quotes < 0);
}
