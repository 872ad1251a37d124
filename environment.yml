name: pt2opt
channels:
  - conda-forge
dependencies:
  # Building
  - gxx_linux-64=15.3
  - cmake=4.4
  - ninja=1.13
  - ccache=4.14
  - pytorch=2.14.1=cpu_mkl*
  # Libraries
  - cli11=2.7
  - fmt=12.1
  - libdeflate=1.26
  - mimalloc=3.4
  - miniz=3.1
  - nlohmann_json=3.12
  - simdjson=4.6
  - simdutf=8.2
  - spdlog=1.17
  # Testing and linting
  - python=3.13
  - catch2=3.16
  - clang-tools=22.1
  - clang-22=22.1 # For its headers, which clang-tidy needs.
  - jsonschema=4.26
  - mypy=1.20
  - pytest=9.1
  - pytest-xdist=3.8
  - ruff=0.16
  - groff=1.23 # For the man page.
  - zsh=5.9 # For its completion.
  - safetensors=0.7
  - transformers=5.9
