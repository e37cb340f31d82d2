# What is proved against square patches, and what an attack with one leaves.
attacks:
  - clean
  - {id: certified-5, attack: "certify-patch:size=5"}
  - {id: certified-7, attack: "certify-patch:size=7"}
  - {id: occlusion-5, attack: "occlusion:size=5,search=gradient", limit: 500}
  - {id: occlusion-7, attack: "occlusion:size=7,search=gradient", limit: 500}
