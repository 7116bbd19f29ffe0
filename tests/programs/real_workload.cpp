// Uses much of libstdc++: streams, locales, strings, containers, exceptions, threads and the file system.
#include <filesystem>
#include <future>
#include <iomanip>
#include <iostream>
#include <map>
#include <sstream>
#include <stdexcept>

namespace {

std::string summarise(int rounds) {
  std::map<std::string, double> totals;
  for (int round = 0; round < rounds; round++) {
    std::stringstream text;
    text << "key" << round % 7 << ' ' << std::setprecision(9) << round / 3.0;
    std::string key;
    double value = 0;
    text >> key >> value;
    try {
      totals[key] += round % 10 == 0 ? std::stod(key) : value;
    } catch (const std::invalid_argument& failure) {
      totals[failure.what()]++;
    }
  }
  std::ostringstream summary;
  for (const auto& [key, total] : totals) summary << std::setw(8) << key << ' ' << total << '\n';
  return summary.str();
}

}  // namespace

int main() {
  std::future<std::string> other = std::async(std::launch::async, summarise, 300);
  std::cout << summarise(200) << other.get() << std::filesystem::path("/a/b/../c.txt").lexically_normal()
            << '\n';
  try {
    std::cout << std::filesystem::file_size("/no/such/file");
  } catch (const std::exception& failure) {
    std::cout << failure.what() << ' ' << (dynamic_cast<const std::system_error*>(&failure) != nullptr)
              << '\n';
  }
}
