site_name: spreg
site_description: "Sparse and penalised regression: any model, proved optimal, fast."
# Pages as plain files, so that the built manual opens from a folder.
use_directory_urls: false
extra_css: [tables.css]

theme:
  name: material
  font: false
  features: [navigation.sections, navigation.footer, toc.integrate, content.code.copy]

nav:
  - Start:
      - Home: index.md
      - Tour: tour.md
  - Models:
      - Terms: terms.md
      - Data: data.md
      - Certificates: certificates.md
      - The proof: proof.md
      - Paths: paths.md
      - Solvers: solvers.md
      - Conventions: conventions.md
      - Equivalence: equivalence.md
      - Custom terms: custom-terms.md
  - Statistics:
      - Tuning: tuning.md
      - Inference: inference.md
      - Diagnostics: diagnostics.md
      - Theory: theory.md
      - Datasets: datasets.md
  - In practice:
      - Recipes: recipes.md
      - scikit-learn: scikit-learn.md
      - Saving: saving.md
      - Scale: scale.md
      - Performance: performance.md
      - Limits: limits.md
  - Reference:
      - Architecture: architecture.md
      - API: api.md

validation:
  omitted_files: warn
  anchors: warn

markdown_extensions:
  - admonition
  - toc:
      permalink: true
  - pymdownx.highlight
  - pymdownx.superfences
  - pymdownx.snippets:
      base_path: !relative $config_dir
      check_paths: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_options:
              warn_missing_types: false
            docstring_section_style: list
            filters: ["!^_"]
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false
