// Writes unigen.root, with the members and the splitting of UniGen's and MCini's classes.
// Run it with: root -b -q -l unigen.C+
#include "TClonesArray.h"
#include "TFile.h"
#include "TNamed.h"
#include "TTree.h"
#include <cmath>

struct UParticle : TObject {
  Int_t fPdg = 0, fDecay = -1, fChild[2] = {0, 0};
  Double32_t fPx = 0, fPy = 0, fPz = 0, fE = 0;
  ClassDef(UParticle, 1)
};

struct UEvent : TObject {
  Int_t fEventNr = 0;
  Double_t fB = 0;
  Int_t fNes = 2, fStepNr = 0, fNpa = 0;
  TClonesArray* fParticles = new TClonesArray("UParticle");
  ClassDef(UEvent, 1)
};

struct URun : TNamed {
  TString fGenerator = "test", fComment, fDecayer;
  Int_t fAProj = 48, fZProj = 20;
  Double32_t fPProj = 0.9545;
  Int_t fATarg = 124, fZTarg = 50;
  Double32_t fPTarg = 0, fBMin = 0, fBMax = 3;
  URun() : TNamed("run", "Run Header") {}
  ClassDef(URun, 1)
};

void add(UEvent& event, int pdg, double mass, double px, double pz, int decay = -1) {
  auto p = static_cast<UParticle*>(event.fParticles->ConstructedAt(event.fNpa++));
  p->fPdg = pdg, p->fPx = px, p->fPz = pz, p->fDecay = decay;
  p->fE = std::sqrt(mass * mass + px * px + pz * pz);
}

// Event k has b = k + 0.5. Its second and last step has k protons, a 40Ar, a pion and a neutron.
void unigen() {
  TFile file("unigen.root", "recreate", "", 109);
  URun().Write();
  UEvent event;
  TTree tree("events", "");
  tree.Branch("event", &event);
  for (int k = 0; k < 3; k++)
    for (int step = 0; step < 2; step++) {
      event.fEventNr = k, event.fB = k + 0.5, event.fStepNr = step, event.fNpa = 0;
      event.fParticles->Clear();
      add(event, 1000180400, 37.215, 0.1, 36.0);
      if (step) {
        for (int i = 0; i < k; i++) add(event, 2212, 0.938, 0.3, 0.25);
        add(event, 2224, 1.232, 0.2, 0.1, 1);
        add(event, -211, 0.1396, 0.05, 0.1);
        add(event, 2112, 0.940, 0.4, 0.0);
      }
      tree.Fill();
    }
  tree.Write();
}
