// Has Arm NN read a model, write it again with its own serializer, and run it on CpuRef.
//
// Usage: oracle FOLDER NAME...
// It reads FOLDER/model.armnn and writes written.armnn. Each NAME is that of an input or output
// layer, and of the file in FOLDER that holds or gets its raw bytes.
#include <armnn/ArmNN.hpp>
#include <armnnDeserializer/IDeserializer.hpp>
#include <armnnSerializer/ISerializer.hpp>

#include <filesystem>
#include <fstream>
#include <iostream>
#include <iterator>
#include <map>

namespace {

using Bytes = std::vector<uint8_t>;
using Path = std::filesystem::path;

Bytes read(const Path &path) {
    std::ifstream file(path, std::ios::binary);
    return {std::istreambuf_iterator<char>(file), {}};
}

void run(const armnn::INetwork &network, const armnnDeserializer::IDeserializer &reader,
         const Path &folder, const std::vector<std::string> &names) {
    const auto runtime = armnn::IRuntime::Create({});
    armnn::NetworkId id = 0;
    runtime->LoadNetwork(id, armnn::Optimize(network, {"CpuRef"}, runtime->GetDeviceSpec()));
    std::map<std::string, Bytes> memory;
    armnn::InputTensors inputs;
    armnn::OutputTensors outputs;
    for (const std::string &name : names) {
        if (name.find("input") == 0) {
            const auto [binding, info] = reader.GetNetworkInputBindingInfo(0, name);
            inputs.push_back({binding, {info, (memory[name] = read(folder / name)).data()}});
        } else {
            const auto [binding, info] = reader.GetNetworkOutputBindingInfo(0, name);
            outputs.push_back({binding, {info, (memory[name] = Bytes(info.GetNumBytes())).data()}});
        }
    }
    if (runtime->EnqueueWorkload(id, inputs, outputs) != armnn::Status::Success) {
        throw std::runtime_error("the run failed");
    }
    for (const auto &[name, bytes] : memory) {
        std::ofstream(folder / name, std::ios::binary) << std::string(bytes.begin(), bytes.end());
    }
}

} // namespace

int main(int count, char **arguments) try {
    const Path folder = arguments[1];
    const auto reader = armnnDeserializer::IDeserializer::Create();
    const Bytes model = read(folder / "model.armnn");
    const auto network = reader->CreateNetworkFromBinary(model);
    const auto writer = armnnSerializer::ISerializer::Create();
    std::ofstream written(folder / "written.armnn", std::ios::binary);
    writer->Serialize(*network);
    writer->SaveSerializedToStream(written);
    run(*network, *reader, folder, {arguments + 2, arguments + count});
} catch (const std::exception &error) {
    std::cerr << error.what() << '\n';
    return 1;
}
